"""The small blocks, each against its equations."""

import pytest
import torch
from torch.nn import functional as F

from dehaze_lightning.layers.coordinate_attention import CoordinateAttention
from dehaze_lightning.layers.counterfactual_attention import CounterfactualAttention, random_attention
from dehaze_lightning.layers.dynamic_conv import DynamicConv
from dehaze_lightning.layers.gated_fusion import GatedFusion
from dehaze_lightning.layers.multi_dimensional import (
    ChannelSelfAttention,
    GatedFeedForward,
    MultiDimensionalTransformer,
)
from dehaze_lightning.layers.pooled_attention import PooledAttention
from dehaze_lightning.layers.sk_fusion import SKFusion
from dehaze_lightning.layers.timm_blocks import GhostConv, SeparableConv, SqueezeExcitation
from dehaze_lightning.networks.cost import count_parameters
from tests.helpers import randomised


@pytest.fixture
def x():
    return torch.randn(2, 24, 6, 7)


@pytest.fixture
def image():
    return torch.rand(2, 3, 6, 7)


def reflected(x):
    return F.pad(x, (1, 1, 1, 1), mode="reflect")


def test_coordinate_attention_follows_equations_4_to_9(x):
    layer = randomised(CoordinateAttention(24), 0.5).eval()
    row_gates = layer.row_gate(layer.squeeze(x.mean(3, keepdim=True))).sigmoid()
    column_gates = layer.column_gate(layer.squeeze(x.mean(2, keepdim=True))).sigmoid()
    torch.testing.assert_close(layer(x), 4 * x * row_gates * column_gates)
    assert count_parameters(layer) == 648


def test_sk_fusion_is_a_softmax_over_its_branches():
    layer, branches = randomised(SKFusion(8), 1), torch.randn(3, 2, 8, 4, 5)
    weights = layer.select(branches.sum(1).mean((2, 3))).view(3, 2, 8, 1, 1).softmax(1)
    torch.testing.assert_close(layer(branches[:, 0], branches[:, 1]), (weights * branches).sum(1))


def test_gated_fusion_weights_each_input_by_one_map(x):
    layer, skip = randomised(GatedFusion(24)), torch.randn_like(x)
    maps = 1 + F.conv2d(reflected(torch.cat([x, skip], 1)), layer.gates.weight, layer.gates.bias)
    torch.testing.assert_close(layer(x, skip), maps[:, :1] * x + maps[:, 1:] * skip)


def test_squeeze_and_excitation(x):
    layer = randomised(SqueezeExcitation(24), 0.5)
    torch.testing.assert_close(layer(x), 2 * x * layer.fc2(layer.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid())
    assert count_parameters(layer) == 416


@pytest.mark.parametrize("order", [("channel", "spatial"), ("spatial", "channel"), ("channel",), ("spatial",)])
def test_cbam_and_sia_apply_their_gates_in_order(x, order):
    layer, expected = randomised(PooledAttention(24, order=order, region=8, batch_norm=True), 0.3).eval(), x
    for name, gate in zip(order, layer, strict=True):
        if name == "channel":
            logits = (gate.mlp(expected.mean((2, 3))) + gate.mlp(expected.amax((2, 3))))[..., None, None]
        else:
            logits = gate.logit(torch.cat([expected.mean(1, keepdim=True), expected.amax(1, keepdim=True)], 1))
        expected = 2 * expected * logits.sigmoid()
    torch.testing.assert_close(layer(x), expected)


def test_one_bright_pixel_does_not_set_a_large_images_channel_gates():
    flat, speckled = torch.ones(2, 1, 24, 160, 160)
    speckled[..., 0, 0] = 10
    changes = []
    for region in (8, None):
        torch.manual_seed(0)
        layer = randomised(PooledAttention(24, order=["channel"], region=region), 0.3)
        changes.append((layer(speckled) - layer(flat))[..., -1, -1].abs().mean())
    assert changes[0] < 0.05 * changes[1]


def test_cal_pools_under_its_maps_or_under_random_ones(x):
    layer = randomised(CounterfactualAttention(24, maps=5), 0.3)

    def gated(maps):
        parts = torch.einsum("bmhw,bchw->bmc", maps, x).flatten(1)
        return 2 * x * layer.mlp(parts / parts.square().mean(1, keepdim=True).sqrt()).sigmoid()[..., None, None]

    with random_attention(layer):
        torch.manual_seed(1)
        counterfactual = layer(x)
    torch.manual_seed(1)
    torch.testing.assert_close(counterfactual, gated(2 * torch.rand(2, 5, 6, 7)), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(layer(x), gated(2 * layer.maps[0](x).sigmoid()), atol=1e-4, rtol=1e-4)


def test_dynamic_convolution_mixes_kernels_by_a_cooling_softmax(image):
    layer = randomised(DynamicConv(3, 24), 1)
    assert count_parameters(layer) == 2720
    kernels = zip(layer.conv.weight.view(4, 24, 3, 3, 3), layer.conv.bias, strict=True)
    outputs = torch.stack([F.conv2d(reflected(image), weight, bias) for weight, bias in kernels], dim=1)
    for progress, temperature in ((0, 34), (0.05, 17.5), (0.1, 1), (0.9, 1)):
        layer.set_progress(progress)
        mixture = (layer.router(image.mean((2, 3))) / temperature).softmax(1)
        torch.testing.assert_close(layer(image), torch.einsum("bk,bkchw->bchw", mixture, outputs), atol=1e-4, rtol=1e-4)


def test_ghost_convolution_derives_half_its_outputs_from_the_other_half(image):
    layer = randomised(GhostConv(3, 24)).eval()
    (primary, primary_norm, _), (cheap, cheap_norm, _) = layer.primary_conv, layer.cheap_operation
    real = primary_norm(F.conv2d(reflected(image), primary.weight)).relu()
    ghosts = cheap_norm(F.conv2d(reflected(real), cheap.weight, groups=12)).relu()
    torch.testing.assert_close(layer(image), torch.cat([real, ghosts], 1))


def test_separable_convolution_is_one_kernel_of_rank_one_per_channel(image):
    layer = randomised(SeparableConv(3, 24))
    kernel = layer.conv_pw.weight * layer.conv_dw.weight.transpose(0, 1)
    torch.testing.assert_close(layer(image), F.conv2d(reflected(image), kernel, layer.conv_pw.bias))


def test_channel_self_attention_compares_channels_by_their_cosine(x):
    attention = randomised(ChannelSelfAttention(24, heads=1), 0.3)
    query, key, value = attention.qkv(x).flatten(2).chunk(3, dim=1)
    cosines = F.cosine_similarity(query[:, :, None], key[:, None], dim=-1)
    attended = (attention.temperature * cosines).softmax(-1) @ value
    torch.testing.assert_close(attention(x), x + attention.project(attended.view_as(x)), atol=1e-4, rtol=1e-4)
    # Restormer's block has 2,953 and 8,719, with one 48-parameter norm counted only in the second.
    assert count_parameters(attention) == 2953 + 48
    assert count_parameters(attention) + count_parameters(GatedFeedForward(24)) == 8719


def test_shifted_windows_carry_a_change_across_a_window_edge():
    windows = randomised(MultiDimensionalTransformer(8, heads=2, window=4)).windows
    x = torch.randn(1, 8, 16, 16, requires_grad=True)
    windows(x)[0, :, 3, 3].sum().backward()
    reached = x.grad.abs().sum((0, 1)) > 1e-12
    assert reached[:8, :8].all()
    assert reached.sum() == 64
