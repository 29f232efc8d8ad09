# @package _global_
# gUNet-B (Song et al.).
defaults:
  - gunet_s
  - _self_
  - override /recipe: gunet_b

model:
  depth: 8
