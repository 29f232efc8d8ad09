# @package _global_
# Table 3 of the CCDF-gUNet paper, and a row with the plain first layer.
defaults:
  - override /model: ccdf_gunet
  - override /recipe: ccdf

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: ccdf_gunet
      conv: standard,dyconv,ghost,separable,dsconv
      seed: 0,1,2
