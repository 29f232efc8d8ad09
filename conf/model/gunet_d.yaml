# @package _global_
# gUNet-D (Song et al.).
defaults:
  - override /recipe: gunet_d

model:
  _target_: dehaze_lightning.networks.gunet.GUNet
  width: 24
  depth: 16
