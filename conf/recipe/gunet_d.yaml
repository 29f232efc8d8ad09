# @package _global_
# The gUNet authors' recipe for size D.
defaults:
  - gunet
  - _self_

recipe:
  lr: 4.0e-4
data:
  batch_size: 32
