import torch

from dehaze_lightning.layers.coordinate_attention import CoordinateAttention
from dehaze_lightning.layers.sk_fusion import SKFusion
from tests.helpers import randomised


def test_coordinate_attention_follows_equations_4_to_9():
    layer, x = randomised(CoordinateAttention(24), 0.5).eval(), torch.randn(2, 24, 5, 7)
    row_gates = layer.row_gate(layer.squeeze(x.mean(3, keepdim=True))).sigmoid()
    column_gates = layer.column_gate(layer.squeeze(x.mean(2, keepdim=True))).sigmoid()
    torch.testing.assert_close(layer(x), 4 * x * row_gates * column_gates)
    assert sum(p.numel() for p in layer.parameters()) == 648


def test_sk_fusion_is_a_softmax_over_its_branches():
    layer, branches = randomised(SKFusion(8), 1), torch.randn(3, 2, 8, 4, 5)
    weights = layer.select(branches.sum(1).mean((2, 3))).view(3, 2, 8, 1, 1).softmax(1)
    torch.testing.assert_close(layer(branches[:, 0], branches[:, 1]), (weights * branches).sum(1))
