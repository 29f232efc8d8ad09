# @package _global_
# gUNet-T (Song et al.).
defaults:
  - gunet_s
  - _self_
  - override /recipe: gunet

model:
  depth: 2
