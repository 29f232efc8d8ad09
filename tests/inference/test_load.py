import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from dehaze_lightning import DehazeError, load
from dehaze_lightning.hardware import keep_freed_memory
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.restoring import ModelOutputs
from dehaze_lightning.inference.weights import model_header, save_weights
from tests.helpers import photo


def test_every_form_of_a_model_gives_the_same_image(run):
    forms = (run, str(run / "model.safetensors"), run / "checkpoints/best.ckpt")
    first, *others = (load(form)(photo(0)) for form in forms)
    assert not np.array_equal(first, photo(0))
    for other in others:
        np.testing.assert_array_equal(first, other)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.float64, 1)])
def test_shape_and_dtype_are_kept(run, dtype, white):
    eight_bit = photo(0, (33, 21))[::-1]
    image = (eight_bit * (white / 255)).astype(dtype)
    before, dehazer = image.copy(), load(run)
    output = dehazer(image)
    assert (output.shape, output.dtype) == (image.shape, image.dtype)
    np.testing.assert_allclose(output / white, dehazer(eight_bit) / 255, atol=0.6 / 255)
    np.testing.assert_allclose(load("identity")(image), before, atol=1e-7)
    np.testing.assert_array_equal(image, before)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.float64, 1)])
def test_a_grey_picture_stays_grey_but_is_scored_as_the_network_left_it(fast, dtype, white):
    reddening = torch.nn.Conv2d(3, 3, 1, groups=3)
    reddening.load_state_dict({"weight": torch.full((3, 1, 1, 1), 0.5), "bias": torch.tensor([0.3, 0, 0])})
    grey, dehazer = (photo(0)[..., [1, 1, 1]] * (white / 255)).astype(dtype), Dehazer(reddening, fast=fast)
    clear = dehazer(grey)
    assert clear.dtype == dtype
    np.testing.assert_array_equal(clear, clear[..., [1, 1, 1]])
    assert (clear / white - 0.5 * grey / white).mean() == pytest.approx(0.299 * 0.3, abs=0.01)
    red, green, _ = ModelOutputs(dehazer)(None, grey)
    assert float((red - green).mean()) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 8, 8), np.uint8), "height x width x 3"),
        (np.full((8, 8, 3), 200.0), r"\[0, 1\]"),
        (np.full((8, 8, 3), np.nan), r"\[0, 1\]"),
        (np.zeros((8, 8, 3), np.int64), "not int64"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "megapixels"),
    ],
)
def test_an_ambiguous_or_oversized_array_is_refused(image, message):
    with pytest.raises(DehazeError, match=message):
        load("identity")(image)


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoints/last.ckpt"])
def test_a_truncated_file_is_called_damaged(run, name):
    cut = Path(Path(name).name)
    cut.write_bytes((run / name).read_bytes()[:5000])
    with pytest.raises(DehazeError, match="damaged"):
        load(cut)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_pickled_object_does_not_run():
    torch.save({"dehaze_lightning": Payload()}, "model.ckpt")
    with pytest.raises(DehazeError, match="pickled objects"):
        load("model.ckpt")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "spec",
    [
        {"_target_": "builtins.open", "file": "ran", "mode": "w"},
        {"_target_": "dehaze_lightning.storage.os.mkdir", "path": "ran"},
        {"_target_": "torch.nn.Identity", "part": [{"_target_": "os.mkdir", "path": "ran"}]},
        {"_target_": "torch.nn.Sequential", "_args_": ["${oc.create:{_target_: os.mkdir, path: ran}}"]},
    ],
)
def test_an_architecture_can_name_only_layers(spec):
    save_weights(Path("model.safetensors"), {}, model_header(spec))
    with pytest.raises(DehazeError):
        load("model.safetensors")
    assert not Path("ran").exists()


def test_a_later_format_is_refused():
    save_weights(Path("model.safetensors"), {}, model_header({}) | {"format_version": 99})
    with pytest.raises(DehazeError, match="format version 99"):
        load("model.safetensors")


def test_help_loads_no_torch_and_prediction_no_lightning(run):
    script = (
        "import sys, dehaze_lightning.cli.app; assert 'torch' not in sys.modules;"
        "import dehaze_lightning.inference.photos; dehaze_lightning.load(sys.argv[1]);"
        "assert not {'lightning', 'wandb'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, run]).returncode == 0


def test_a_dehazer_leaves_the_callers_network_and_process_as_they_were():
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3, padding=1), torch.nn.BatchNorm2d(3))
    keep_freed_memory.cache_clear()
    dehazed = Dehazer(network, device="cpu")(photo(0))
    assert network.training and network[1].num_batches_tracked == 0 and network[0].weight.is_contiguous()
    np.testing.assert_array_equal(dehazed, Dehazer(network.eval(), device="cpu")(photo(0)))
    load()(photo(0))
    assert keep_freed_memory.cache_info().misses == 0
