# @package _global_
# Counterfactual attention learning: attention in every residual block, and a term added to whichever loss is chosen.
attention:
  block_attention:
    _target_: dehaze_lightning.layers.counterfactual_attention.CounterfactualAttention
    _partial_: true
    maps: 32
    reduction: 16
loss:
  counterfactual:
    _target_: dehaze_lightning.losses.counterfactual.CounterfactualLoss
    weight: 0.1
