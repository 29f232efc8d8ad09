# @package _global_
# The gUNet authors' recipe for size B.
defaults:
  - gunet
  - _self_

recipe:
  lr: 8.0e-4
data:
  batch_size: 64
