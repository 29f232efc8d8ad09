import numpy as np
import pytest
import pytorch_msssim
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data, metrics
from torch.nn import functional as F

from dehaze_lightning.images.pixels import to_image, to_tensor
from dehaze_lightning.metrics.image_scores import ImageScores
from dehaze_lightning.metrics.protocols import PROTOCOLS

STANDARD = PROTOCOLS["standard"]


def assert_matches_scikit_image(output, clear):
    scores, rounded = STANDARD.score(output, to_tensor(clear)), to_image(output)
    ssim = metrics.structural_similarity(
        rounded, clear, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
    )
    assert scores.psnr == pytest.approx(metrics.peak_signal_noise_ratio(clear, rounded), abs=1e-4)
    assert scores.ssim == pytest.approx(ssim, abs=1e-5)
    assert scores.mse == pytest.approx(metrics.mean_squared_error(clear, rounded), rel=1e-5)


def test_standard_protocol_on_a_photograph_of_several_strips():
    clear = data.astronaut()
    assert_matches_scikit_image(to_tensor(clear) * 0.8 + 0.3, clear)


@given(height=st.integers(11, 70), width=st.integers(11, 70), seed=st.integers(0, 99), noise=st.floats(0.01, 1))
def test_standard_protocol_at_any_size(height, width, seed, noise):
    rng = np.random.default_rng(seed)
    clear = rng.integers(0, 256, (height, width, 3), np.uint8)
    assert_matches_scikit_image(to_tensor(clear / 255 + rng.normal(0, noise, clear.shape)), clear)


def test_gunet_protocol_keeps_floats_and_pools_for_ssim():
    clear = to_tensor(data.astronaut())
    output = (clear + 0.001 + 0.03 * torch.randn_like(clear)).clamp(0, 1)
    scores = PROTOCOLS["gunet"].score(output, clear)
    pooled = (F.avg_pool2d(image[None], 2) for image in (output, clear))
    assert scores.ssim == pytest.approx(pytorch_msssim.ssim(*pooled, data_range=1).item(), abs=1e-5)
    assert scores.psnr == pytest.approx(-10 * F.mse_loss(output, clear).log10().item(), abs=1e-4)


def test_identical_images_are_capped():
    image = torch.rand(3, 16, 16)
    assert STANDARD.score(image, image) == (100, 1, 0)


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_scores_are_per_image_at_any_batch_size(batch_size):
    clear = torch.rand(5, 3, 20, 20)
    output = clear + torch.logspace(-2.5, -0.5, 5).view(5, 1, 1, 1) * torch.randn_like(clear)
    metric = ImageScores(STANDARD)
    for indices in [*torch.arange(5).split(batch_size), torch.tensor([0])]:  # a padded sampler repeats an image
        metric.update(output[indices], clear[indices], indices)
    alone = [STANDARD.score(*pair) for pair in zip(output, clear, strict=True)]
    assert metric.mean() == pytest.approx(tuple(np.mean(alone, axis=0)), rel=1e-6)


def test_autocast_does_not_reach_the_scores():
    output, clear = torch.rand(2, 3, 32, 32)
    with torch.autocast("cpu", torch.bfloat16):
        inside = STANDARD.score(output, clear)
    assert inside == STANDARD.score(output, clear)
