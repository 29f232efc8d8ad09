# @package _global_
# CCDF-gUNet: gUNet-S with the paper's three additions.
defaults:
  - gunet_s
  - override /attention: cab_ca
  - override /conv: dsconv
  - override /loss: fusion
  - override /recipe: ccdf
