"""The cross attention block (CAB) of Lin et al.'s CAT, as section 3.1.1 of the CCDF-gUNet paper uses it.

Inside the block, features are laid out as (regions, patches, pixels of a patch, channels).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.layers.checkpointing import Checkpointable
from dehaze_lightning.layers.padding import ceil_div, pad_to
from dehaze_lightning.layers.parts import zeroed

# Regions go through the block about this many feature values at a time. That bounds the memory of a large image
# and of a recomputation, and keeps the working set in a CPU's cache.
_CHUNK_VALUES = {"cpu": 2**19}
_ACCELERATOR_CHUNK_VALUES = 2**25


class SelfAttention(nn.Module):
    """Fused multi-head attention over (sequences, tokens, features)."""

    def __init__(self, features: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(features, 3 * features)
        self.project = zeroed(nn.Linear(features, features))

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        query, key, value = (part.transpose(1, 2) for part in self.qkv(x).unflatten(2, (3, self.heads, -1)).unbind(2))
        attended = F.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return self.project(attended.transpose(1, 2).flatten(2))


class InnerPatchAttention(nn.Module):
    """IPSA: the pixels of one patch attend to each other, with a learned bias for each relative position."""

    position_index: Tensor

    def __init__(self, channels: int, *, patch: int, heads: int) -> None:
        super().__init__()
        self.attention = SelfAttention(channels, heads)
        span = 2 * patch - 1
        self.position_bias = nn.Parameter(0.02 * torch.randn(heads, span * span))
        pixel = torch.arange(patch * patch)
        code = pixel // patch * span + pixel % patch  # differences of this code are unique to each displacement
        self.register_buffer("position_index", code[:, None] - code + span * span // 2, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        bias = self.position_bias[None, :, self.position_index]
        return self.attention(x.flatten(0, 1), bias).view(x.shape)


class CrossPatchAttention(nn.Module):
    """CPSA: in each channel alone, the patches of one region attend to each other, with their pixels as features."""

    def __init__(self, *, patch: int) -> None:
        super().__init__()
        self.attention = SelfAttention(patch * patch, heads=1)

    def forward(self, x: Tensor) -> Tensor:
        by_channel = x.permute(0, 3, 1, 2).contiguous()  # (regions, channels, patches, pixels)
        return self.attention(by_channel.flatten(0, 1)).view(by_channel.shape).permute(0, 2, 3, 1)


class TransformerLayer(nn.Module):
    """Pre-norm attention and a pre-norm MLP, each around a residual connection."""

    def __init__(self, channels: int, attention: nn.Module, *, mlp_ratio: int) -> None:
        super().__init__()
        hidden = mlp_ratio * channels
        self.norm = nn.LayerNorm(channels)
        self.attention = attention
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), zeroed(nn.Linear(hidden, channels))
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class CrossAttentionBlock(Checkpointable):
    """IPSA, CPSA, IPSA. Starts as the identity.

    CPSA is quadratic in the number of patches, so the image is cut into equal regions of at most `region` image
    pixels a side, and the cost is linear in area. An image no larger than `region` is one region, which is the
    literal block; `region=None` makes every image so.
    """

    def __init__(
        self,
        channels: int,
        *,
        scale: int = 1,
        region: int | None = 256,
        patch: int = 8,
        head_width: int = 24,
        mlp_ratio: int = 4,
    ) -> None:
        super().__init__()
        if min(patch, head_width, mlp_ratio) < 1 or (region is not None and region < 1):
            raise ValueError("region, patch, head_width and mlp_ratio must be positive")
        heads = max(n for n in range(1, max(1, channels // head_width) + 1) if channels % n == 0)
        self.patch = patch
        self.region_patches = None if region is None else ceil_div(region, scale * patch)
        attentions = (
            InnerPatchAttention(channels, patch=patch, heads=heads),
            CrossPatchAttention(patch=patch),
            InnerPatchAttention(channels, patch=patch, heads=heads),
        )
        self.layers = nn.Sequential(*(TransformerLayer(channels, each, mlp_ratio=mlp_ratio) for each in attentions))

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        patch = self.patch
        (down, rows), (across, columns) = self._divide(height), self._divide(width)
        x = pad_to(x, down * rows * patch, across * columns * patch)
        grid = x.reshape(batch, channels, down, rows, patch, across, columns, patch).permute(0, 2, 5, 3, 6, 4, 7, 1)
        regions = self._transform(grid.reshape(-1, rows * columns, patch * patch, channels))
        pixels = regions.view(grid.shape).permute(0, 1, 3, 5, 2, 4, 6, 7).reshape(batch, *x.shape[2:], channels)
        return pixels.permute(0, 3, 1, 2)[:, :, :height, :width]

    def _divide(self, side: int) -> tuple[int, int]:
        """How many regions cover one side, and how many patches each spans."""
        patches = ceil_div(side, self.patch)
        regions = 1 if self.region_patches is None else ceil_div(patches, self.region_patches)
        return regions, ceil_div(patches, regions)

    def _transform(self, regions: Tensor) -> Tensor:
        budget = _CHUNK_VALUES.get(regions.device.type, _ACCELERATOR_CHUNK_VALUES)
        chunks = regions.split(max(1, budget // regions[0].numel()))
        return torch.cat([self.recomputable(self.layers, chunk) for chunk in chunks])
