# @package _global_
# CCDF-gUNet's additions on our smallest backbone.
defaults:
  - gunet_nano
  - override /attention: cab_ca
  - override /conv: dsconv
  - override /loss: fusion
