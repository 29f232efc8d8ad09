# @package _global_
# gUNet-T (Song et al.).
defaults:
  - override /recipe: gunet

model:
  _target_: dehaze_lightning.networks.gunet.GUNet
  width: 24
  depth: 2
