from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dehaze_lightning import load
from dehaze_lightning.images.files import read_image
from tests.helpers import dehaze, hazed, photo, save, table


def written(folder="out"):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_predict_keeps_names_folders_and_depth(run):
    for name in ("a.jpg", "a.png", "夜/b.v2.BMP"):
        save(f"in/{name}", photo(name))
    deep = photo(0).astype(np.uint16) * 250
    dehaze("predict", "in", save("deep.tif", deep), "-o", "out", "--model", run)
    assert written() == ["a.jpg.png", "a.png.png", "deep.png", "夜/b.v2.png"]
    np.testing.assert_array_equal(read_image(Path("out/deep.png")), load(run)(deep))


def test_predict_keeps_namesakes_from_two_folders_apart():
    dehaze(
        "predict", save("day1/a.png", photo(1)), save("day2/a.png", photo(2)).parent, "-o", "out", "--model=identity"
    )
    assert written() == ["day1/a.png", "day2/a.png"]


def test_predict_shows_a_photograph_the_way_up_that_it_was_taken():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(photo(0)).save("turned.png", exif=exif)
    dehaze("predict", "turned.png", "-o", "out", "--model=identity")
    np.testing.assert_array_equal(read_image(Path("out/turned.png")), np.rot90(photo(0), -1))


def test_predict_names_a_bad_file_and_does_the_rest():
    save("in/good.png", photo(0)).with_name("[red]bad.png").write_bytes(b"no")
    assert "[red]bad.png cannot be decoded" in dehaze("predict", "in", "-o", "out", "--model=identity", ok=False).err
    assert written() == ["good.png"]


def test_predict_replaces_results_only_when_asked_and_inputs_never():
    command = ("predict", save("in/a.png", photo(0)).parent, "--model=identity", "-o")
    dehaze(*command, "in/out")
    assert "--overwrite" in dehaze(*command, "in/out", ok=False).err
    dehaze(*command, "in/out", "--overwrite")
    assert "replace these inputs" in dehaze(*command, "in", "--overwrite", ok=False).err
    assert written("in") == ["a.png", "out/a.png"]


def test_eval_scores_every_pair_of_an_unsplit_folder(pairs):
    scored = dehaze("eval", pairs, "--model=identity", "--json").json
    errors = [np.mean((photo(scene) - hazed(photo(scene)).astype(float)) ** 2) for scene in range(6)]
    assert (scored["count"], scored["split"], scored["protocol"]) == (6, "all", "standard")
    assert (
        scored["psnr"]
        == scored["hazy_input"]["psnr"]
        == pytest.approx(np.mean(10 * np.log10(255**2 / np.array(errors))))
    )
    assert scored["mse"] == pytest.approx(np.mean(errors))
    assert "gunet: float RGB" in dehaze("eval", pairs, "--model=identity", "--protocol=gunet").out


def test_a_file_name_stays_text_in_a_spreadsheet():
    for folder in ("dusty", "washed"):
        save(f"{folder}/=1+1.png", photo(0))
    dehaze("eval", "--hazy=dusty", "--clear=washed", "--model=identity", "--csv=scores.csv")
    assert [(row["image"], row["psnr"]) for row in table("scores.csv")] == [("'=1+1.png", "100.0")]
