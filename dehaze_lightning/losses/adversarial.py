"""A hinge GAN with a U-Net critic under spectral normalisation (Wang et al., Real-ESRGAN), as RIDCP uses it."""

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from dehaze_lightning.layers.basic import conv
from dehaze_lightning.losses.term import LossTerm


def _unit(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(spectral_norm(conv(before, after, size, stride=stride, bias=False)), nn.LeakyReLU(0.2))


class Critic(nn.Module):
    """Gives each pixel a score, which is high where the image looks real."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(conv(channels, width), nn.LeakyReLU(0.2))
        self.down = nn.ModuleList(_unit(n * width, 2 * n * width, 4, 2) for n in (1, 2, 4))
        self.up = nn.ModuleList(_unit(2 * n * width, n * width) for n in (4, 2, 1))
        self.last = nn.Sequential(_unit(width, width), _unit(width, width), conv(width, 1))

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for unit in self.down:
            skips.append(x)
            x = unit(x)
        for unit, skip in zip(self.up, reversed(skips), strict=True):
            x = skip + unit(F.interpolate(x, skip.shape[2:], mode="bilinear"))
        return self.last(x)


class AdversarialLoss(LossTerm):
    """Rewards outputs that a critic takes for real. The critic learns at `rate_factor` times the network's rate.

    Each side's loss holds the other side fixed, so one backward pass gives both the gradients that they would get in
    turn, and a run needs no second optimiser.
    """

    def __init__(self, *, channels: int, width: int, rate_factor: float) -> None:
        super().__init__()
        self.learned: Critic = Critic(channels, width)
        self.rate_factor = rate_factor

    def forward(self, made: Tensor, real: Tensor) -> Tensor:
        fixed = {name: parameter.detach() for name, parameter in self.learned.named_parameters()}
        return -functional_call(self.learned, fixed, made).mean()

    def critic_loss(self, made: Tensor, real: Tensor) -> Tensor:
        return (1 - self.learned(real.detach())).relu().mean() + (1 + self.learned(made.detach())).relu().mean()
