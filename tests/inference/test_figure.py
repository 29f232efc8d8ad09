from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from dehaze_lightning.images.files import read_image
from dehaze_lightning.storage import FORMAT_VERSION, write_json
from dehaze_lightning.studies.figure_headings import headings_for
from tests.helpers import dehaze, hazed, photo, save, write_pairs


@pytest.fixture
def drawn(monkeypatch):
    """Each figure that is saved."""
    figures, savefig = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: figures.append(self) or savefig(self, *a, **k))
    return figures


def test_the_figure_shows_the_box_and_the_scores_of_eval(pairs, drawn):
    save("theirs/3_result.png", photo(3) // 2 * 2)
    heading = r"$\nonsense{$ 5% a=b"
    options = ["--data", pairs, "--image=3", "--box=10,4,20,12", f"--name=./theirs/={heading}", "--metric=psnr_y"]
    dehaze("figure", "dcp", "theirs", *options, "-o", "figure.PNG")
    assert read_image(Path("figure.PNG")).std() > 0
    shown = [axes.images[0].get_array() for axes in drawn[0].axes]
    np.testing.assert_array_equal(shown[0], hazed(photo(3)))
    np.testing.assert_array_equal(shown[-3], (photo(3) // 2 * 2)[4:16, 10:30])
    np.testing.assert_array_equal(shown[-1], photo(3)[4:16, 10:30])
    scores = dehaze("eval", pairs, "--model=dcp", "--json").json["images"][3]
    texts = [text.get_text() for text in drawn[0].texts]
    assert texts[0::4] == ["Hazy", "DCP", heading, "Clear"] and texts[13:] == ["PSNR↑", "SSIM↑", "PSNR-Y↑"]
    assert texts[1] == f"{scores['hazy_psnr']:.2f} dB"
    assert texts[5:7] == [f"{scores['psnr']:.2f} dB", f"{scores['ssim']:.4f}"]
    assert [number for number, text in enumerate(drawn[0].texts) if text.get_weight() == "bold"] == [9, 10, 11]


def test_images_may_come_from_several_sets_and_a_file_is_never_replaced_unasked(drawn):
    write_pairs("SOTS/indoor", 2)
    write_pairs("SOTS/outdoor", 2, (60, 30), first=1)
    arguments = "figure", "identity", "--data=SOTS", "--image=0.png", "--image=outdoor/hazy/1"
    dehaze(*arguments)
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
    assert [axes.images[0].get_array().shape[:2] for axes in drawn[0].axes[:4:2]] == [(40, 48), (60, 30)]
    assert "--overwrite" in dehaze(*arguments, ok=False).err
    assert "fits several" in dehaze(*arguments, "--image=1", "--overwrite", ok=False).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--image=33"], "closest names are 3"),
        (["--box=1,2,3"], "LEFT,TOP,WIDTH,HEIGHT"),
        (["--box=1,2,0,4"], "LEFT,TOP,WIDTH,HEIGHT"),
        (["--box=40,0,9,9"], "which is 48x40"),
        (["--box=0,0,9,9", "--box=1,1,9,9"], "one for each"),
        (["--name=other=Ours"], "one of the models"),
        (["-o", "figure.jpg"], ".pdf or .png"),
        (["missing.pth"], "No model at"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(pairs, options, message):
    assert message in dehaze("figure", "dcp", "--data", pairs, *options, ok=False).err
    assert not list(Path().glob("figure*"))


def test_headings_hold_what_tells_the_runs_apart():
    for run, model, attention in (("a", "gunet_s", "none"), ("b", "gunet_s", "ca"), ("c", "sia_mt", "sia")):
        choices = {"model": model, "attention": attention, "loss": "l1", "experiment": None}
        write_json(Path(run, "result.json"), {"format_version": FORMAT_VERSION, "choices": choices, "seed": 0})
    assert headings_for(["a", "b", "c", "x/ffa_net.pk", "y/ffa_net.pk"], []) == [
        "gUNet-S, no attention",
        "gUNet-S, CA attention",
        "SIA-MT",
        "FFA-Net (x)",
        "FFA-Net (y)",
    ]
