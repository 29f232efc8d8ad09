"""Reports of any models on any test sets, and of figures from papers."""

import shutil
from pathlib import Path

import pytest

from dehaze_lightning.errors import DataError
from dehaze_lightning.inference import cached_scores
from dehaze_lightning.studies.report.findings import DataSet, Findings
from dehaze_lightning.studies.report.quoted import add_quoted
from tests.helpers import dehaze, write_pairs
from tests.studies.made_up import STORED, made_up

RUN = next(STORED.glob("cells/*seed0*"))


def test_each_row_scores_as_eval_does_and_a_second_report_scores_nothing(monkeypatch):
    shutil.copy(RUN / "model.safetensors", "theirs.safetensors")
    sets = [write_pairs("a/test", 3, first=100), write_pairs("b/test", 2, first=200)]
    models, how = ["dcp", RUN, "theirs.safetensors"], ["--protocol=gunet", "--metric=psnr_y"]
    command = ["report", *models, *(f"--test={each}" for each in sets), *how, "-o", "out", "--json"]
    found = dehaze(*command).json
    assert [(row["name"], row["data"]) for row in found["rows"]] == [
        (name, data) for name in ("dcp", "model=gunet_nano", "theirs.safetensors") for data in ("a/test", "b/test")
    ]
    for row, (model, root) in zip(found["rows"], [(model, root) for model in models for root in sets], strict=True):
        scored = dehaze("eval", root, "--model", model, *how, "--json").json
        assert (row["psnr"], row["psnr_y"], row["protocol"]) == (scored["psnr"], scored["psnr_y"], "gunet")
        assert (row["verdict"], row["psnr_image_verdict"] is None) == (None, model == "dcp")
    monkeypatch.setattr(cached_scores, "evaluate", None)
    assert dehaze(*command).json == found


def test_a_run_that_trained_on_test_images_is_flagged_and_cannot_win():
    found = dehaze("report", "identity", RUN, "--test", STORED / "pairs", "-o", "out", "--json").json
    assert [row["trained_on_test_images"] for row in found["rows"]] == [0, 2]
    assert "better" not in found["conclusion"][0]
    assert "used to train model=gunet_nano" in found["conclusion"][0]
    assert "trained on 2 of the test images" in Path("out/report.html").read_text("utf-8")
    assert r"\textbf{1" not in (tex := Path("out/report.tex").read_text("utf-8"))
    assert r"$^\ddagger$ &" in tex


def test_a_run_with_damaged_weights_is_left_out_of_a_new_test():
    cells = made_up([({}, [20, 21])]).cells
    (cells[1].folder / "model.safetensors").unlink()
    found = dehaze("report", "study", "--test", write_pairs("new", 2, first=100), "--json").json
    assert (found["rows"][0]["seeds"], found["rows"][0]["planned_seeds"]) == (1, 2)
    assert [each["file"] for each in found["damaged_files"]] == [str(cells[1].folder / "model.safetensors")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["starter"], "Add --test DIR"),
        (["nowhere"], "There is nothing at nowhere"),
        ([RUN, "--protocol=gunet"], "--test DIR"),
        ([RUN, "--name=Ours"], "--name takes a row and its new name"),
        (["dcp", "--test", STORED / "pairs", "--protocol=mine"], "Unknown protocol"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(arguments, message):
    assert message in dehaze("report", *arguments, "-o", "out", ok=False).err
    assert not Path("out").exists()


def test_quoted_rows_are_marked_and_ranked_but_never_tested():
    made_up([({"loss": "l1"}, [20, 21]), ({"loss": "l2"}, [22, 23.1])])
    Path("papers.csv").write_text("method,psnr,source\nFFA-Net,36.39,Qin 2020\n")
    row = dehaze("report", "study", "--quoted=papers.csv", "--name=loss=l2=Ours", "--json").json["rows"][-1]
    assert [row[key] for key in ("psnr", "quoted", "source", "verdict", "protocol")] == [
        36.39,
        True,
        "Qin 2020",
        None,
        None,
    ]
    assert "| FFA-Net (quoted) | **36.39** |" in Path("study/report/report.md").read_text("utf-8")
    tex = Path("study/report/report.tex").read_text("utf-8")
    assert r"FFA-Net$^\dagger$ & \textbf{36.39}" in tex
    assert r"Ours & \underline{22.55}" in tex
    assert "is quoted" in dehaze("report", "study", "--quoted=papers.csv", "--baseline=FFA-Net", ok=False).err


def quoted(contents):
    Path("papers.csv").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    findings = Findings("study", [], [], [DataSet(name, "test", "standard", name) for name in ("Haze4K", "O-HAZE")])
    add_quoted(findings, Path("papers.csv"))
    return {(row.name, data): entry.quoted for row in findings.rows for data, entry in row.entries.items()}


@pytest.mark.parametrize(
    "contents",
    [
        "method,test,psnr,mse\nNet,Haze4K,30.5,57.9\nNet,O-HAZE,22.25,\nNet,NH-HAZE,19,1\n",
        "\ufeffsep=;\r\nTable 3;;;\r\n;;;\r\nModel;Data set;PSNR (dB) ↑;MSE↓\r\n"
        "Net;haze4k;30,5;57,90\r\n\r\nNet;o_haze;22,25 dB;\N{EN DASH}\r\n",
        'PSNR\tMSE\tYear\tMethod\tDataset\r"30.50"\t5.79E+01\t2020\t Net \tHaze4K\r22.25\tn/a\t2020\tNet\tO-HAZE',
        "Method, Haze4K PSNR, Haze4K MSE, PSNR O-HAZE, MSE O-HAZE,,\nNet, 30.5, 57.9, 22.25, -,,\nFrom their Table 2\n",
        "Method,Haze4K,,O-HAZE,,NH-HAZE,\n,PSNR,MSE,PSNR,MSE,PSNR,MSE\nNet,30.5,57.9,22.25,,19,1\n",
        "Method\tHaze4K PSNR\tHaze4K MSE\tO-HAZE PSNR\r\nNet\t30.5\t57.9\t22.25\r\n".encode("utf-16"),
        ",Haze4K,,O-HAZE\nMethod,PSNR,MSE,PSNR,MSE\nNet,30.5,57.9,22.25\n",
    ],
)
def test_quoted_figures_are_read_as_spreadsheets_save_them(contents):
    assert quoted(contents) == {("Net", "Haze4K"): {"psnr": 30.5, "mse": 57.9}, ("Net", "O-HAZE"): {"psnr": 22.25}}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no column of methods"),
        ("method,psnr\nNet,30", "line 2 does not say which test set"),
        ("method,test,psnr\nNet,SOTS,30", "no figure to quote. It has: SOTS"),
        ("method,test,psnr\nNet,Haze4K,30,5", "line 2 has more cells"),
        ("method,test,psnr\nNet,Haze4K,about 30", "'about 30' is not a number"),
        ("method,test,ssim\nNet,Haze4K,98.5", "cannot be a value of ssim"),
        ("method;test;mse\nNet;Haze4K;1,234", "thousands or decimals"),
        ("method,test,psnr\nNet,Haze4K,30\nNet,Haze4K,31", "line 3 gives Net a second psnr"),
        (b"PK\x03\x04" + bytes(range(256)), "Save it as CSV"),
    ],
)
def test_a_doubtful_quoted_figure_is_refused(contents, message):
    with pytest.raises(DataError, match=message):
        quoted(contents)
