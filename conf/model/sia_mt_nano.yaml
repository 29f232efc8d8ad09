# @package _global_
# Our size, for CPUs and tests.
defaults:
  - sia_mt
  - _self_
  - override /recipe: quick

model:
  width: 12
  depth: 1
  window: 4
