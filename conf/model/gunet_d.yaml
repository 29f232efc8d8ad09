# @package _global_
# gUNet-D (Song et al.).
defaults:
  - gunet_s
  - _self_
  - override /recipe: gunet_d

model:
  depth: 16
