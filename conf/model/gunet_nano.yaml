# @package _global_
# Our size, for CPUs and tests.
defaults:
  - override /recipe: quick

model:
  _target_: dehaze_lightning.networks.gunet.GUNet
  width: 16
  depth: 1
