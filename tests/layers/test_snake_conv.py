import math

import pytest
import torch

from dehaze_lightning.layers.snake_conv import SnakeConv, snake_taps
from tests.helpers import randomised


def bilinear(image, row, column):
    row, column = min(max(row, 0), image.shape[1] - 1), min(max(column, 0), image.shape[2] - 1)
    return sum(
        (1 - abs(row - r)) * (1 - abs(column - c)) * image[:, r, c]
        for r in {math.floor(row), math.ceil(row)}
        for c in {math.floor(column), math.ceil(column)}
    )


@pytest.mark.parametrize("horizontal", [True, False])
def test_taps_follow_equations_11_to_14(horizontal):
    x, steps = torch.rand(2, 3, 7, 9), torch.rand(2, 2, 4, 7, 9) * 2 - 1
    taps = snake_taps(x, steps, horizontal=horizontal)
    for image, row, column in [(0, 3, 4), (1, 3, 4), (1, 0, 0), (0, 6, 8)]:
        for arm, direction in enumerate((-1, 1)):
            for distance in range(1, 5):
                along, across = direction * distance, steps[image, arm, :distance, row, column].sum().item()
                down, right = (across, along) if horizontal else (along, across)
                expected = bilinear(x[image], row + down, column + right)
                torch.testing.assert_close(taps[image, :, arm * 4 + distance - 1, row, column], expected)


def test_the_sum_of_steps_reaches_the_last_tap():
    row_numbers = torch.arange(12.0).view(1, 1, 12, 1).expand(1, 1, 12, 12)
    taps = snake_taps(row_numbers, torch.full((1, 2, 4, 12, 12), 0.5), horizontal=True)
    assert (taps[0, 0, :, 5, 5] - 5).tolist() == pytest.approx([0.5, 1, 1.5, 2] * 2, abs=1e-5)


@pytest.mark.parametrize("kernel_size", [3, 9])
def test_every_step_learns_from_the_start(kernel_size):
    layer = SnakeConv(3, 8, kernel_size=kernel_size)
    layer(torch.rand(2, 3, 16, 16)).square().sum().backward()
    assert layer.steps.weight.grad.flatten(1).abs().sum(1).min() > 0


def test_each_image_reads_its_own_pixels():
    layer, x = randomised(SnakeConv(3, 8)), torch.rand(3, 3, 10, 12)
    torch.testing.assert_close(layer(x)[2:], layer(x[2:]))


def test_positions_stay_exact_in_bf16():
    x = torch.rand(1, 3, 4, 700)
    taps = snake_taps(x, torch.zeros(1, 2, 4, 4, 700, dtype=torch.bfloat16), horizontal=True)
    torch.testing.assert_close(taps[:, :, 4, :, :-1], x[..., 1:], atol=2e-4, rtol=0)
