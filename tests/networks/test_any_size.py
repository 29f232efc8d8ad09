import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from dehaze_lightning.errors import ConfigError
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.networks.any_size import AnySize
from tests.helpers import photo


class Strided(nn.Module):
    """Gives its input back, if the sides are multiples of `multiple`."""

    def __init__(self, multiple, fails_by="error"):
        super().__init__()
        self.multiple, self.fails_by, self.sizes = multiple, fails_by, []
        self.norm, self.frozen = nn.BatchNorm2d(3), nn.BatchNorm2d(3)

    def forward(self, x):
        self.sizes.append(tuple(x.shape[2:]))
        coarse = F.interpolate(F.avg_pool2d(self.norm(x), self.multiple), scale_factor=self.multiple)
        if self.fails_by == "shape":
            return x[:, :, : coarse.shape[2], : coarse.shape[3]]
        return torch.cat([x, coarse], dim=1)[:, :3]


@given(
    multiple=st.sampled_from([2, 3, 8, 14, 32, 128]),
    fails_by=st.sampled_from(["error", "shape"]),
    height=st.integers(1, 70),
    width=st.integers(1, 70),
)
def test_a_network_that_needs_a_multiple_takes_any_size(multiple, fails_by, height, width):
    network, hazy = Strided(multiple, fails_by), torch.rand(2, 3, height, width)
    run = AnySize(network)
    assert torch.equal(run(hazy), hazy)
    network.sizes.clear()
    run(hazy)
    assert network.sizes == [tuple(-(-side // multiple) * multiple for side in (height, width))]


def test_a_network_that_takes_any_size_is_called_once_on_the_image_itself():
    network = Strided(1)
    AnySize(network)(torch.rand(1, 3, 13, 17))
    assert network.sizes == [(13, 17)]


def test_modes_statistics_and_random_numbers_are_left_as_they_were():
    network, hazy = Strided(8), torch.rand(2, 3, 13, 17)
    network.frozen.eval()
    state = torch.get_rng_state()
    AnySize(network)(hazy)
    assert network.training and network.norm.training and not network.frozen.training
    assert network.norm.num_batches_tracked == 0 and torch.equal(state, torch.get_rng_state())


def test_a_failure_that_padding_cannot_cure_is_named_every_time():
    run = AnySize(nn.Conv2d(4, 3, 1))
    for _ in range(2):
        with pytest.raises(ConfigError, match=r"17x13, and padding does not help.*4 channels"):
            run(torch.rand(1, 3, 13, 17))


@pytest.mark.parametrize("options", [{}, {"tile": 256}, {"fast": True}], ids=str)
def test_such_a_network_dehazes_photographs(options):
    image = photo(0, (651, 653))
    np.testing.assert_array_equal(Dehazer(Strided(32), device="cpu", **options)(image), image)
