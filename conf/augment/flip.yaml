# @package _global_
data:
  augment: flip
