import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dehaze_lightning import load
from dehaze_lightning.images.pixels import to_image, to_tensor
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.fields import paint
from dehaze_lightning.inference.tiling import dehaze_in_tiles, spans
from dehaze_lightning.layers.colour_field import apply_field
from tests.helpers import hazed, photo, randomised
from tests.networks.test_networks import network


def rms(first, second):
    return np.sqrt(np.mean((first.astype(float) - second) ** 2))


@given(length=st.integers(1, 9000), tile=st.integers(256, 3000), stride=st.sampled_from([1, 2, 8]))
def test_tiles_fit_and_their_cores_cover_the_image_once(length, tile, stride):
    covered = []
    for span in spans(length, tile):
        assert span.stop - span.start <= tile
        features = -(-(span.stop - span.start) // 8) * 8 // stride
        covered += range(length + 8)[span.core(features)[1]]
    assert covered == list(range(-(-length // 8) * 8 // stride))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_blending_loses_nothing(dtype):
    image = to_image(to_tensor(photo(0, (300, 530))), np.dtype(dtype))
    np.testing.assert_allclose(load("identity", tile=256)(image), image, atol=1e-6)


@pytest.mark.parametrize(
    "choices",
    [
        ("model=gunet_nano", "attention=ca", "conv=dyconv"),
        ("model=gunet_nano", "attention=se"),
        ("model=gunet_nano", "attention=cal"),
        ("model=sia_mt_nano",),
    ],
    ids=" ".join,
)
def test_tiles_that_share_context_come_far_closer_to_the_whole_image(choices):
    dehazer = Dehazer(randomised(network(*choices, "model.width=4"), 0.08), device="cpu")
    image = (photo(0, (290, 450)) * np.linspace(0.1, 1, 450)[:, None] / 255).astype(np.float32)
    whole = dehazer(image)
    alone, shared = (dehaze_in_tiles(dehazer.run, image, 256, share_context=share) for share in (False, True))
    assert rms(shared, whole) < 0.4 * rms(alone, whole)
    np.testing.assert_array_equal(Dehazer(dehazer.network, device="cpu", tile=256)(image), shared)


def test_only_an_image_past_the_budget_is_tiled(monkeypatch):
    dehazer, sides = Dehazer(network("model=aod_net"), device="cpu"), []
    dehazer.network.register_forward_pre_hook(lambda _, given: sides.append(max(given[0].shape[2:])))
    dehazer(photo(0, (600, 700)))
    assert sides[-1] == 700
    monkeypatch.setattr("dehaze_lightning.inference.dehazer._CPU_BUDGET", 2e7)
    dehazer(photo(0, (600, 700)))
    assert sides[-1] < 400


@given(height=st.integers(1, 70), width=st.integers(1, 900))
def test_painting_an_array_agrees_with_the_network_layer(height, width):
    field, image = torch.rand(1, 6, 5, 7), photo(0, (height, width))
    expected = to_image(apply_field(field, to_tensor(image)[None])[0])
    assert np.abs(paint(field, image).astype(int) - expected).max() <= 1


def test_fast_carries_the_effect_to_full_resolution_and_keeps_fine_detail():
    class Stretch(torch.nn.Module):
        def forward(self, hazy):
            return (hazy - 0.45) * 2

    clear = photo(0, (600, 900)) // 2 + np.random.default_rng(0).integers(0, 60, (600, 900, 1), np.uint8)
    assert rms(Dehazer(Stretch(), fast=True)(hazed(clear)), clear) < 4
    np.testing.assert_array_equal(load("identity", fast=True)(clear), clear)


def test_a_megapixel_needs_no_tiles_with_ccdf_gunet():
    dehazer = Dehazer(network("model=ccdf_gunet", "model.depth=1"), device="cpu")
    assert dehazer.tile_side(1024, 1024) is None
    assert dehazer.tile_side(2048, 2048) is not None
