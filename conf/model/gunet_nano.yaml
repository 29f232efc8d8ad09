# @package _global_
# Our size, for CPUs and tests.
defaults:
  - gunet_s
  - _self_
  - override /recipe: quick

model:
  width: 16
  depth: 1
