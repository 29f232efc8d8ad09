import itertools

import pytest
import torch

from dehaze_lightning.layers import cross_attention
from dehaze_lightning.layers.cross_attention import CrossAttentionBlock
from tests.helpers import randomised

PATCH = 4


def attend(attention, tokens, bias=0):
    query, key, value = (
        part.unflatten(1, (attention.heads, -1)).transpose(0, 1) for part in attention.qkv(tokens).chunk(3, dim=1)
    )
    weights = (query @ key.mT / query.shape[-1] ** 0.5 + bias).softmax(-1)
    return attention.project((weights @ value).transpose(0, 1).flatten(1))


def literal_block(block, image):
    """The paper's description, a patch or a channel at a time."""
    x = image.permute(1, 2, 0)
    corners = itertools.product(range(0, x.shape[0], PATCH), range(0, x.shape[1], PATCH))
    patches = [(slice(top, top + PATCH), slice(left, left + PATCH)) for top, left in corners]
    pixels = list(itertools.product(range(PATCH), repeat=2))
    for index, layer in enumerate(block.layers):
        normed, update = layer.norm(x), torch.zeros_like(x)
        if index == 1:
            for channel in range(x.shape[2]):
                tokens = torch.stack([normed[patch][..., channel].flatten() for patch in patches])
                for patch, token in zip(patches, attend(layer.attention.attention, tokens), strict=True):
                    update[patch][..., channel] = token.view(PATCH, PATCH)
        else:
            offsets = layer.attention.position_bias.view(-1, 2 * PATCH - 1, 2 * PATCH - 1)
            rows = [[offsets[:, r - s + PATCH - 1, c - d + PATCH - 1] for s, d in pixels] for r, c in pixels]
            bias = torch.stack([torch.stack(row, dim=1) for row in rows], dim=1)
            for patch in patches:
                tokens = normed[patch].flatten(0, 1)
                update[patch] = attend(layer.attention.attention, tokens, bias).view(PATCH, PATCH, -1)
        x = x + update
        x = x + layer.mlp(x)
    return x.permute(2, 0, 1)


def block(region, scale=1):
    torch.manual_seed(1)
    return randomised(CrossAttentionBlock(6, scale=scale, region=region, patch=PATCH, head_width=3), 0.3)


@pytest.mark.parametrize("region", [None, 12])
@torch.no_grad()
def test_is_the_literal_block_on_a_crop_or_when_global(region):
    layer, x = block(region), torch.randn(2, 6, 8, 12)
    expected = torch.stack([literal_block(layer, image) for image in x])
    torch.testing.assert_close(layer(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("scale", [1, 2])
def test_each_region_is_treated_like_a_crop(scale):
    layer, x = block(8 * scale, scale), torch.randn(1, 6, 16, 24)
    torch.testing.assert_close(layer(x)[..., 8:, 16:], layer(x[..., 8:, 16:]), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(layer(x), block(None)(x), atol=1e-2)


def test_chunks_do_not_change_the_output(monkeypatch):
    layer, x = block(8), torch.randn(2, 6, 21, 30)
    at_once = layer(x)
    monkeypatch.setitem(cross_attention._CHUNK_VALUES, "cpu", 2000)
    torch.testing.assert_close(layer(x), at_once, atol=1e-4, rtol=1e-4)


def test_has_the_parameters_of_the_authors_block():
    assert sum(p.numel() for p in CrossAttentionBlock(24, patch=7, head_width=12).parameters()) == 29_748
