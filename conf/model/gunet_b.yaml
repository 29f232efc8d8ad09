# @package _global_
# gUNet-B (Song et al.).
defaults:
  - override /recipe: gunet_b

model:
  _target_: dehaze_lightning.networks.gunet.GUNet
  width: 24
  depth: 8
