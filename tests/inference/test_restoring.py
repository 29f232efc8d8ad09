import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from dehaze_lightning import load
from dehaze_lightning.images.pixels import to_depth, to_tensor
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.restoring import ModelOutputs
from dehaze_lightning.layers.capabilities import Capabilities
from dehaze_lightning.layers.whole_image import channel_means
from dehaze_lightning.metrics.appearance import ciede2000, haze_level
from dehaze_lightning.metrics.protocols import PROTOCOLS
from dehaze_lightning.metrics.strips import as_pixels
from tests.helpers import dehaze, hazed, photo, write_pairs


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("dehaze_lightning.inference.restoring._ALWAYS_WHOLE", 10_000)
    monkeypatch.setattr("dehaze_lightning.inference.dehazer._ALWAYS_WHOLE", 10_000)
    monkeypatch.setattr("dehaze_lightning.inference.dehazer._CPU_BUDGET", 1e6)


class Centring(nn.Module):
    """Takes a statistic of the whole image, and then needs even sides."""

    capabilities = Capabilities(shares_context=True)

    def forward(self, hazy):
        centred = hazy - channel_means(hazy)[:, :, None, None] + 0.5
        return F.pixel_shuffle(F.pixel_unshuffle(centred, 2), 2)


@pytest.mark.parametrize("size", [(300, 530), (301, 531)])
def test_a_large_image_is_tiled_with_shared_context_and_that_is_recorded(little_memory, size):
    dehazer, hazy = Dehazer(Centring(), device="cpu"), hazed(photo(0, size))
    tiled, whole = ModelOutputs(dehazer), ModelOutputs(dehazer, whole=True)
    tiled(None, hazy[:50, :50])
    assert tiled.made == ""
    torch.testing.assert_close(tiled(None, hazy), whole(None, hazy), atol=1e-4, rtol=0)
    assert (tiled.made, whole.made) == ("+tiled", "")


def test_a_network_that_shares_no_context_is_tiled_only_if_the_machine_is_too_small(little_memory, monkeypatch):
    arguments = "eval", write_pairs("pairs", 1, (260, 270)), "--model=dcp", "--json"
    assert dehaze(*arguments).json["protocol"] == "standard"
    monkeypatch.setattr("dehaze_lightning.inference.restoring.all_memory", lambda _: 1e6)
    tiled = dehaze(*arguments)
    assert tiled.json["protocol"] == "standard+tiled" and "changes its scores" in tiled.err
    assert dehaze(*arguments, "--whole", "--self-ensemble").json["protocol"] == "standard+self_ensemble"


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_field_applied_in_strips_gives_the_whole_images_result(little_memory, dtype):
    dehazer, hazy = load("starter", device="cpu"), to_depth(hazed(photo(0, (400, 700))), np.dtype(dtype))
    outputs = ModelOutputs(dehazer)
    torch.testing.assert_close(outputs(None, hazy), dehazer.run(to_tensor(hazy)[None])[0], atol=1e-5, rtol=0)
    assert outputs.made == ""


@given(height=st.integers(3, 20), width=st.integers(3, 20))
def test_self_ensembling_a_convolution_averages_its_kernel_over_flips_and_turns(height, width):
    conv, hazy = nn.Conv2d(3, 3, 3, padding=1), photo(0, (height, width))
    kernels = [kernel.rot90(turns, (2, 3)) for kernel in (conv.weight, conv.weight.mT) for turns in range(4)]
    expected = F.conv2d(to_tensor(hazy), torch.stack(kernels).mean(0), conv.bias, padding=1)
    torch.testing.assert_close(ModelOutputs(Dehazer(conv, device="cpu"), self_ensemble=True)(None, hazy), expected)


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=list(PROTOCOLS))
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_integer_pixels_score_as_their_floats_do(protocol, dtype, monkeypatch):
    monkeypatch.setattr("dehaze_lightning.metrics.appearance._MOST_PIXELS", 1000)
    images = [to_depth(image, np.dtype(dtype)) for image in (hazed(photo(0, (60, 70))), photo(0, (60, 70)))]
    integers, floats = [as_pixels(image, torch.device("cpu")) for image in images], [*map(to_tensor, images)]
    assert protocol.score(*integers) == protocol.score(*floats)
    assert ciede2000(*integers) == ciede2000(*floats) and haze_level(integers[0]) == haze_level(floats[0])


def test_resizing_in_strips_changes_no_score(monkeypatch):
    output, clear = (
        to_tensor(hazed(photo(0, (531, 700)))) + 0.05 * torch.rand(531, 700),
        to_tensor(photo(0, (531, 700))),
    )
    whole = *PROTOCOLS["gunet"].score(output, clear), haze_level(output)
    monkeypatch.setattr("dehaze_lightning.metrics.strips._RESIZED_WHOLE", 0)
    assert (*PROTOCOLS["gunet"].score(output, clear), haze_level(output)) == pytest.approx(whole, abs=1e-6)
