"""A VQGAN's codebook, with RIDCP's controllable matching (Wu et al.).

Paper: https://arxiv.org/abs/2304.03994
"""

import torch
from torch import Tensor, nn

from dehaze_lightning.speed.precision import without_autocast

_PATIENCE = 50


class Quantiser(nn.Module):
    """Replaces each latent vector with its nearest code.

    Outside training, the distance to code k is multiplied by exp(alpha * usage_gap[k]). The gap is the code's share
    of the matches on clear images less that on hazy ones, so a negative `alpha` favours the codes of clear images.
    """

    usage_gap: Tensor
    patience: Tensor  # the training steps that each code may still go unused

    def __init__(self, codes: int, channels: int, *, alpha: float = 0.0) -> None:
        super().__init__()
        self.alpha = alpha
        self.codebook = nn.Parameter(torch.empty(codes, channels).uniform_(-1 / codes, 1 / codes))
        self.register_buffer("usage_gap", torch.zeros(codes))
        self.register_buffer("patience", torch.zeros(codes, dtype=torch.int64))

    def distances(self, vectors: Tensor) -> Tensor:
        """The squared distance from each vector to each code: from (..., channels) to (..., codes)."""
        with without_autocast(vectors):
            vectors, codebook = vectors.detach().float(), self.codebook.detach()
            return vectors.square().sum(-1, keepdim=True) + codebook.square().sum(1) - 2 * vectors @ codebook.T

    def forward(self, latent: Tensor) -> Tensor:
        """The nearest code at each place of `latent`. Gradients reach the codebook, and not `latent`."""
        vectors, is_learning = latent.permute(0, 2, 3, 1), self.training and self.codebook.requires_grad
        if is_learning:
            self._revive(vectors.flatten(0, 2))
        distances = self.distances(vectors)
        if self.alpha and not self.training:
            distances = distances * (self.alpha * self.usage_gap).exp()
        nearest = distances.argmin(-1)
        if is_learning:
            self.patience.sub_(1).index_fill_(0, nearest.flatten(), _PATIENCE)
        return nn.functional.embedding(nearest, self.codebook).permute(0, 3, 1, 2)

    @torch.no_grad()
    def _revive(self, vectors: Tensor) -> None:
        """Move unused codes onto the batch's latents. Without this, a few codes take every match from the start."""
        drawn = vectors[torch.randint(len(vectors), (len(self.codebook),), device=vectors.device)].float()
        revived = torch.where(self.patience[:, None] <= 0, drawn, self.codebook)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.broadcast(revived, 0)
        self.codebook.copy_(revived)
        self.patience.masked_fill_(self.patience <= 0, _PATIENCE)


def straight_through(latent: Tensor, codes: Tensor) -> Tensor:
    """A tensor that equals `codes` but passes its gradient to `latent`, since choosing a code has none."""
    return latent + (codes - latent).detach()
