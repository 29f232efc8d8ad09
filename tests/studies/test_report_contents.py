"""What a report says of stored studies whose scores the tests choose."""

import io
import json
import re
import shutil
import subprocess
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from dehaze_lightning.studies.report import publishing
from dehaze_lightning.studies.report.pooling import pool
from dehaze_lightning.studies.resolving import open_cells
from dehaze_lightning.studies.study import Study
from tests.helpers import dehaze, photo, save, table
from tests.studies.made_up import TWO_BY_TWO, Page, add_test_set, edit_result, made_up

AWKWARD = "1. =<b>x|$1_ [%] #a&b --c `d` ~^\\ {e} *f* </script>"


def written(suffix):
    return Path(f"study/report/report.{suffix}").read_text("utf-8")


def test_the_conclusion_comes_first_and_every_measure_has_a_verdict():
    made_up()
    found = dehaze("report", "study", "--json").json
    (said,) = found["conclusion"]
    assert said.startswith("On folder (6 test images), attention=ca loss=fusion is better than the baseline")
    assert "loss=fusion is better than l1 by 1.47" in said
    assert written("md").split("\n\n")[1] == said
    for record in (found["rows"][1], found["main_effects"][1]):
        assert (record["verdict"], record["ssim_verdict"], record["mse_verdict"]) == ("better",) * 3
        assert record["mse_difference_high"] < 0 < record["ssim_difference_low"]
    assert found["rows"][2]["verdict"] == "equivalent within 0.2 dB"
    assert dehaze("report", "study", "--within=0.05", "--json").json["rows"][2]["verdict"] == "no clear difference"
    assert "above 0" in dehaze("report", "study", "--within=0", ok=False).err


def test_each_table_gives_its_own_least_detectable_difference():
    made_up()
    found = dehaze("report", "study", "--json").json
    least = [min(each["detectable"] for each in records) for records in (found["rows"][1:], found["main_effects"])]
    assert re.findall(r"least in this table is (\S+) dB", written("md")) == [f"{each:.2f}" for each in least]
    assert least[1] < least[0] - 0.02


@pytest.mark.parametrize("scenes_in", ["scores.csv", "split.json"])
def test_single_runs_are_compared_over_scenes_and_never_over_seeds(scenes_in):
    study = made_up([({"loss": "l1"}, [20]), ({"loss": "l2"}, [23])], images=12)
    scores = [table(cell.folder / "scores.csv") for cell in study.cells]
    for cell, lines in zip(study.cells, scores, strict=True) if scenes_in == "split.json" else ():
        (cell.folder / "split.json").write_text(json.dumps({"format_version": 1, "test": lines}))
        (file := cell.folder / "scores.csv").write_text(file.read_text().replace("scene", "other"))
    found = dehaze("report", "study", "--json").json
    by_scene = [np.reshape([float(line["psnr"]) for line in lines], (6, 2)).mean(1) for lines in scores]
    row, expected = found["rows"][1], stats.ttest_rel(by_scene[1], by_scene[0]).confidence_interval()
    assert (row["psnr_image_difference_low"], row["psnr_image_difference_high"]) == pytest.approx(tuple(expected))
    assert (row["verdict"], row["psnr_image_verdict"]) == (None, "better")
    assert "judged over test images" in found["conclusion"][0]


def test_a_users_measure_is_judged_in_its_own_direction_or_in_none():
    for cell in made_up().cells:
        result = json.loads((cell.folder / "result.json").read_bytes())
        extra = {
            "cost": {"heading": "cost", "digits": 2, "higher_is_better": False},
            "odd": {"heading": "odd", "digits": 1},
        }
        edit_result(
            cell, test=result["test"] | dict.fromkeys(extra, result["test"]["psnr"]) | {"extra_measures": extra}
        )
    row = dehaze("report", "study", "--json").json["rows"][1]
    assert (row["cost_verdict"], row["odd_verdict"]) == ("worse", "higher")
    assert r"PSNR $\uparrow$ & SSIM $\uparrow$ & cost $\downarrow$ & odd \\" in written("tex")


def test_further_test_sets_are_reported_apart_and_known_by_their_pixels():
    for cell in made_up().cells:
        add_test_set(cell, "O-HAZE" if cell.seed < 2 else "moved", "a", -4)
        if cell.seed == 0:
            add_test_set(cell, "moved", "b", -6)
    found = dehaze("report", "study", "--json").json
    assert [(row["data"], round(row["psnr"], 2), row["seeds"]) for row in found["rows"] if row["baseline"]] == [
        ("folder", 20.13, 3),
        ("O-HAZE", 16.13, 3),
        ("moved", 14, 1),
    ]
    assert (len(found["cells"]), found["damaged_files"]) == (12, [])


def test_a_run_that_is_set_aside_is_never_pooled(monkeypatch):
    made_up()
    progress = Study.progress
    monkeypatch.setattr(
        Study, "progress", lambda self, cell: replace(progress(self, cell), set_aside=cell.id == "row0-seed1")
    )
    found = dehaze("report", "study", "--json").json
    assert (found["rows"][0]["psnr"], found["rows"][0]["seeds"]) == (pytest.approx(20.05), 2)
    assert "| 1 | finished, set aside" in written("md")


def test_old_runs_pool_with_new_ones_and_another_optimiser_is_another_budget():
    study = made_up([({}, [20, 21]), ({"optimizer": "sgd"}, [19, 20])])
    old, new, *rest = study.cells
    old = replace(old, settings={key: value for key, value in old.settings.items() if key != "optimizer"})
    new = replace(new, settings=new.settings | {"optimizer": "adamw"})
    replace(study, cells=[old, new, *rest]).write()
    edit_result(new, steps=30)
    rows = dehaze("report", "study", "--json").json["rows"]
    assert [(row["name"], row["seeds"]) for row in rows] == [("optimizer=adamw", 2), ("optimizer=sgd", 2)]
    assert "their own recipes, optimisers" in written("md")
    assert "1 run stopped early" in written("md")


DAMAGE = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[: len(data) // 3] + bytes(len(data) // 3) + data[2 * (len(data) // 3) :],
    "other": lambda data: b"\xff\xfe" + data[::-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_are_named_with_a_cure_and_the_rest_is_reported(damage):
    names = (
        "result.json",
        "scores.csv",
        "metrics.csv",
        "samples/0-dehazed.png",
        "samples/index.json",
        "model.safetensors",
    )
    cells = made_up([({"recipe.lr": number}, [20 + number, 21 + number]) for number in range(len(names) + 1)]).cells
    for cell, name in zip(cells[::2], names, strict=False):
        (cell.folder / name).write_bytes(DAMAGE[damage]((cell.folder / name).read_bytes()))
    save("photos/street.jpg", photo("street"))
    found = dehaze("report", "study", "--photos=photos", "--json").json
    assert [row["seeds"] for row in found["rows"]] == [1, 2, 2, 2, 2, 2, 2]
    assert found["cells"][0]["status"] == "damaged"
    assert "result.json" in found["cells"][0]["error"]
    listed = {Path(each["file"]).parts[-2:]: each["error"] for each in found["damaged_files"]}
    expected = {(f"row{row}-seed0", name.partition("/")[0]) for row, name in enumerate(names) if row}
    assert set(listed) == expected
    assert all("the command that trained it" in error for error in listed.values())
    assert "Damaged files" in written("html")


@pytest.mark.parametrize("broken", [{"test": {"psnr": "high"}}, {"test": [1]}, {"test_sets": {"a": None}}])
def test_a_result_with_its_scores_missing_is_a_damaged_cell(broken):
    edit_result(made_up().cells[4], **broken)
    assert [cell["status"] for cell in dehaze("report", "study", "--json").json["cells"]].count("damaged") == 1


def test_a_study_with_nothing_finished_still_has_a_report():
    shutil.rmtree(made_up().folder / "runs")
    assert "Nothing has been scored on folder yet." in dehaze("report", "study").out


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_the_printed_report_is_plain_text_in_any_encoding(encoding):
    findings = pool(made_up([(settings | {"loss": settings["loss"] + "雾"}, psnr) for settings, psnr in TWO_BY_TWO]))
    publishing.publish(findings, Path("out"), publishing.Layout(), trust=())
    with redirect_stdout(io.TextIOWrapper(printed := io.BytesIO(), encoding, write_through=True)):
        publishing.show(findings, Path("out"), publishing.Layout())
        text = printed.getvalue().decode("ascii")
    assert re.search(r"yes +\| yes +\| 21.62 \+/- ", text)
    assert r"fusion\u96fe" in text


def test_latex_marks_the_best_two_and_takes_chosen_columns_and_paper_names():
    made_up([({"model": model}, psnr) for model, psnr in (("gunet_s", [20]), ("aod_net", [22]), ("my_net", [21]))])
    dehaze("report", "study", "--columns", "MSE,psnr", "--columns=params")
    assert r"""model & MSE $\downarrow$ & PSNR $\uparrow$ & parameters \\
\midrule
gUNet-S & 650.0 & 20.00 & 5,707 \\
AOD-Net & \textbf{570.0} & \textbf{22.00} & 5,707 \\
my\_net & \underline{610.0} & \underline{21.00} & 5,707 \\""" in written("tex")
    assert "There is no column lpips" in dehaze("report", "study", "--columns=lpips", ok=False).err


def test_a_name_stays_text_in_every_format():
    for cell in made_up([({"loss": "l1"}, [20, 21]), ({"loss": AWKWARD}, [23, 24.1])]).cells:
        add_test_set(cell, AWKWARD, "a", 0)
    dehaze("report", "study", f"--name=loss=l1=+{AWKWARD[4:]}")
    for page in (Page(MarkdownIt().enable("table").render(written("md"))), Page(written("html"))):
        assert not {"b", "ol", "ul", "code"} & set(page.tags)
        assert f"loss={AWKWARD}" in page.text
    for plot in Path("study/report").glob("*.svg"):
        assert "<b>" in "".join(ElementTree.parse(plot).getroot().itertext())
    assert table("study/report/report.csv")[0]["title"].startswith("'+")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles():
    for cell in made_up(
        [(settings | {"loss": settings["loss"] + AWKWARD}, psnr) for settings, psnr in TWO_BY_TWO]
    ).cells:
        add_test_set(cell, AWKWARD, "a", 0)
    dehaze("report", "study")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,pifont}\begin{document}\input{study/report/report}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]


def test_open_rows_and_their_baseline_are_given_another_seed():
    rows = [({"loss": "l1"}, [20, 21, 22]), ({"loss": "l2"}, [25, 26.01, 27]), ({"loss": "ssim"}, [21, 20, 22.5])]
    study = made_up(rows)
    assert [cell.id for cell in open_cells(study, 0.2, 10)] == ["row0-seed2", "row2-seed2"]
    assert open_cells(study, 0.2, 3) == open_cells(study, 50, 10) == []
    edit_result(study.cells[-1], status="failed")
    assert open_cells(study, 0.2, 10) == []


def test_a_stopping_rule_is_stored_and_widens_the_intervals():
    study = made_up()
    fixed = dehaze("report", "study", "--json").json
    replace(study, stopping=(0.5, 10)).write()
    stopped = dehaze("report", "study", "--json").json
    assert (stopped["looks"], stopped["within_db"]) == (8, 0.5)
    assert stopped["rows"][1]["psnr_difference_low"] < fixed["rows"][1]["psnr_difference_low"]
    assert "allow for 8 looks" in written("md")
