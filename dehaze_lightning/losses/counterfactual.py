"""The loss of counterfactual attention learning (CAL; Rao et al.), in our form for dehazing.

Paper: https://arxiv.org/abs/2108.08728
"""

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from dehaze_lightning.layers.counterfactual_attention import random_attention
from dehaze_lightning.losses.term import LossTerm


class CounterfactualLoss(LossTerm):
    """Asks that the effect of attention be right by itself.

    The effect is the network's output less its output under random attention. A dehazing network predicts a correction,
    so the hazy image plus that effect should be the clear one.
    """

    def forward(self, predicted: Tensor, clear: Tensor) -> Tensor:
        return F.l1_loss(predicted, clear)

    def prediction(self, network: nn.Module, hazy: Tensor, output: Tensor) -> Tensor:
        # This second pass gets copies of the buffers, so that BatchNorm's statistics describe only real attention.
        buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
        with random_attention(network):
            return hazy + output - functional_call(network, buffers, hazy)
