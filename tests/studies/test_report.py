import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from dehaze_lightning.studies.report import formats
from dehaze_lightning.studies.report.tables import Table
from tests.helpers import dehaze, photo, result, save, table, tiny, write_pairs
from tests.studies.conftest import grid
from tests.studies.made_up import Page


@pytest.fixture
def study(undisturbed):
    """Moved, as a whole."""
    shutil.copytree(undisturbed, "moved")
    return Path("moved/study")


def test_rows_pool_the_runs_seeds_and_pair_them_with_the_baseline(study):
    found = dehaze("report", study, "--json").json
    assert found["damaged_files"] == []
    psnr = {}
    for run in map(result, sorted(Path("moved/runs").iterdir())):
        psnr.setdefault((run["choices"]["attention"], run["choices"]["loss"]), []).append(run["test"]["psnr"])
    assert [(row["attention"], row["loss"]) for row in found["rows"]] == [
        ("none", "l1"),
        ("none", "ssim"),
        ("ca", "l1"),
        ("ca", "ssim"),
    ]
    for row in found["rows"][1:]:
        scores = psnr[row["attention"], row["loss"]]
        assert (row["psnr_low"], row["psnr_high"]) == pytest.approx(
            tuple(stats.ttest_1samp(scores, 0).confidence_interval())
        )
        assert row["psnr_difference"] == pytest.approx(np.mean(scores) - np.mean(psnr["none", "l1"]))
        assert row["psnr_difference_low"] < row["psnr_difference"] < row["psnr_difference_high"]
        assert min(row["parameters"], row["macs"], row["latency_ms"], row["detectable"]) > 0
    effect = np.mean([psnr["ca", loss] for loss in ("l1", "ssim")]) - np.mean(
        [psnr["none", loss] for loss in ("l1", "ssim")]
    )
    assert (found["main_effects"][0]["level"], found["main_effects"][0]["psnr_difference"]) == (
        "ca",
        pytest.approx(effect),
    )
    assert [float(row["psnr"]) for row in table(study / "report/report.csv")] == [row["psnr"] for row in found["rows"]]
    assert r"\ding{51} & \ding{55} & " in (study / "report/report.tex").read_text()


def test_the_baseline_can_be_chosen_and_plain_runs_can_be_reported(study):
    rows = dehaze("report", "moved/runs", "--baseline=attention=ca loss=ssim", "--json", "-o", "out").json["rows"]
    assert (len(rows), rows[0]["name"], rows[0]["baseline"]) == (4, "attention=ca loss=ssim", True)
    assert "No row has" in dehaze("report", study, "--baseline=loss=l2", ok=False).err
    assert "no study and no runs" in dehaze("report", "out", ok=False).err


def test_a_missing_run_is_shown_and_leaves_its_row_without_a_verdict(study):
    shutil.rmtree(next(Path("moved/runs").glob("*-ca-standard-ssim-*-seed1-*")))
    printed = dehaze("report", study).out
    assert "1 of 2" in printed
    assert re.search(r"✓ +✓ +\S+ +one seed: no verdict", printed)
    assert re.search(r"attention=ca loss=ssim +folder +1 +new", printed)


def test_the_page_stands_alone_and_shows_every_row_on_real_photographs(study):
    save("photos/street.jpg", photo("street"))
    dehaze("report", study, "--photos=photos")
    page = Page((study / "report/report.html").read_text("utf-8"))
    assert all(source.startswith("data:image/") for source in page.sources)
    assert "street.jpg" in page.text
    assert page.tags.count("option") == 2 * ((1 + 4 + 1) + (1 + 4))


def test_data_sets_are_columns_that_are_never_compared_and_names_stay_text(pairs):
    awkward = "=<b>x|$1_ [%]"
    write_pairs(awkward, 4, first=50)
    for root in (pairs, awkward):
        dehaze(*grid(root, "loss=l1,l2", "trainer.max_steps=1", "sweep_dir=<i>study"))
    found = dehaze("report", "<i>study", "--json").json
    assert [data["name"] for data in found["data_sets"]] == [f"folder root={name}" for name in (pairs.name, awkward)]
    baselines = {row["data"]: row["psnr"] for row in found["rows"] if row["baseline"]}
    for row in found["rows"][2:]:
        assert row["psnr_difference"] == pytest.approx(row["psnr"] - baselines[row["data"]])
    report = Path("<i>study/report")
    rendered = MarkdownIt().enable("table").render((report / "report.md").read_text("utf-8"))
    for page in (Page(rendered), Page((report / "report.html").read_text("utf-8"))):
        assert "i" not in page.tags
        assert any(awkward in text for text in page.text)
    assert r"=\textless{}b\textgreater{}x\textbar{}\$1\_ {[}\%{]}" in (report / "report.tex").read_text("utf-8")
    assert sorted(path.stem for path in report.glob("*.svg")) == [
        f"{name}-{n}" for name in ("cost", "curves", "forest") for n in "12"
    ]
    assert "loss=l2" in (report / "curves-2.svg").read_text("utf-8")


def test_runs_scored_by_another_protocol_or_given_another_budget_are_set_apart(pairs):
    dehaze(*tiny(pairs, "run_dir=runs/a"))
    dehaze(*tiny(pairs, "run_dir=runs/b", "protocol=gunet"))
    dehaze(*tiny(pairs, "run_dir=runs/c", "loss=l2", "trainer.max_steps=2"))
    found = dehaze("report", "runs/a", "runs/b", "runs/c", "--json").json
    assert [data["name"] for data in found["data_sets"]] == ["folder protocol=standard", "folder protocol=gunet"]
    assert found["factors"] == ["loss", "trainer.max_steps"]


@pytest.mark.parametrize("name", ["*a* _b_ __c__ `d`", "[x](y) <u>&amp;", "a|b\\|c", "one\ntwo \x1b[31m"])
def test_markdown_renders_a_name_as_typed(name):
    source = formats.markdown("study", [Table("Scores", ["name"], [[name]])])
    page = Page(MarkdownIt().enable("table").render(source))
    assert formats.as_text(name) in page.text
    assert page.tags[-1] == "td"
