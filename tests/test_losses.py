import pytest
import pytorch_msssim
import torch
from hypothesis import given
from hypothesis import strategies as st

from dehaze_lightning.config.composing import compose_config
from dehaze_lightning.images.pixels import to_tensor
from dehaze_lightning.losses.objective import Objective
from dehaze_lightning.losses.structural import MSSSIMLoss, SSIMLoss
from tests.helpers import photo

LOSSES = ["l1", "l2", "ssim", "ms_ssim", "fusion"]


def objective(name, crop=48):
    return Objective.from_config(compose_config([f"loss={name}", f"data.crop={crop}"])["loss"])


def noisy_pair(side):
    clear = torch.stack([to_tensor(photo(scene, (side, side))) for scene in range(2)])
    return (0.7 * clear + 0.2 + 0.05 * torch.randn_like(clear)).requires_grad_(), clear


@pytest.mark.parametrize(
    ("ours", "theirs"), [(SSIMLoss(), pytorch_msssim.ssim), (MSSSIMLoss(crop=176), pytorch_msssim.ms_ssim)]
)
def test_values_and_gradients_match_pytorch_msssim(ours, theirs):
    output, clear = noisy_pair(176)
    losses = ours(output, clear), 1 - theirs(output, clear, data_range=1)
    torch.testing.assert_close(*losses, atol=1e-4, rtol=0)
    gradient, expected = (torch.autograd.grad(loss, output)[0] for loss in losses)
    assert (gradient - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize(("crop", "scales"), [(11, 1), (20, 1), (21, 2), (64, 3), (160, 4), (161, 5), (256, 5)])
def test_small_crops_use_the_scales_that_fit(crop, scales):
    loss = objective("ms_ssim", crop)
    assert loss.describe()["ms_ssim"]["scales"] == scales
    assert 0 < loss(*noisy_pair(crop))[0] < 1


@given(crop=st.integers(11, 200))
def test_equal_images_have_no_loss_at_any_crop(crop):
    image = torch.rand(1, 3, crop, crop)
    assert MSSSIMLoss(crop=crop)(image, image).item() == pytest.approx(0, abs=1e-6)


def test_fusion_is_the_weighted_sum_of_its_terms():
    output, clear = noisy_pair(48)
    total, terms = objective("fusion")(output, clear)
    torch.testing.assert_close(terms["l1"], (output - clear).abs().mean())
    torch.testing.assert_close(total, 0.84 * MSSSIMLoss(crop=48)(output, clear) + 0.16 * terms["l1"])


@pytest.mark.parametrize("name", LOSSES)
def test_autocast_does_not_reach_the_loss(name):
    output, clear = noisy_pair(48)
    loss = objective(name)
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype):
            total = loss(output.to(dtype), clear)[0]
        assert total.dtype == torch.float32
        assert total == loss(output.to(dtype).float(), clear)[0]


@pytest.mark.parametrize("name", LOSSES)
def test_hard_pairs_have_finite_and_useful_gradients(name):
    noise, loss = torch.rand(1, 3, 48, 48), objective(name)
    black, white = torch.zeros_like(noise), torch.ones_like(noise)
    for output, clear in [(black, black), (black, white), (noise, noise), (1 - noise, noise), (50 * noise - 25, noise)]:
        output = output.clone().requires_grad_()
        total = loss(output, clear)[0]
        total.backward()
        assert total.isfinite()
        assert output.grad.isfinite().all()
        assert torch.equal(output, clear) or output.grad.abs().sum() > 0
