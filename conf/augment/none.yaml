# @package _global_
data:
  augment: none
