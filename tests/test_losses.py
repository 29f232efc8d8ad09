import pytest
import pytorch_msssim
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dehaze_lightning.config.composing import compose_config
from dehaze_lightning.errors import ConfigError
from dehaze_lightning.images.pixels import to_tensor
from dehaze_lightning.losses.adversarial import AdversarialLoss
from dehaze_lightning.losses.counterfactual import CounterfactualLoss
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


@given(height=st.integers(11, 100), width=st.integers(11, 100))
def test_without_a_crop_the_scales_follow_the_shorter_side(height, width):
    output, clear = torch.rand(2, 1, 3, height, width)
    assert MSSSIMLoss(crop=None)(output, clear) == MSSSIMLoss(crop=min(height, width))(output, clear)


def test_a_plain_modules_attribute_names_declare_nothing():
    term, (output, clear) = nn.L1Loss(), noisy_pair(16)
    term.prediction, term.critic_loss, term.details = nn.Conv2d(3, 3, 1), nn.MSELoss(), nn.Identity()
    term.learned, term.rate_factor = True, 3
    loss = Objective({"mine": term}, {"mine": 1.0})
    assert loss(output, clear)[1] == {"mine": (output - clear).abs().mean()}
    assert (loss.describe(), loss.learned(), loss.rate_factors()) == ({"mine": {"weight": 1.0}}, {}, {})


def test_learned_parts_are_saved_and_have_their_own_rates():
    short = nn.L1Loss()
    short.learned, short.frozen = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1, bias=False)
    loss = Objective(
        {"short": short, "gan": AdversarialLoss(channels=3, width=1, rate_factor=4)}, {"short": 1, "gan": 1}
    )
    assert loss.rate_factors() == {"terms.short.learned": 1, "terms.gan.learned": 4}
    assert list(loss.frozen_state("")) == ["terms.short.frozen.weight"]
    assert list(loss(*noisy_pair(16))[1]) == ["short", "gan", "gan_critic"]


def test_a_term_that_runs_the_network_asks_for_it():
    with pytest.raises(ConfigError, match=r"loss\.cal runs the network"):
        Objective({"cal": CounterfactualLoss()}, {"cal": 1})(*noisy_pair(16))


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
