# @package _global_
# Table 6 of the CCDF-gUNet paper: its three additions, on and off.
defaults:
  - override /model: gunet_s
  - override /recipe: ccdf

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: gunet_s
      attention: none,cab_ca
      conv: standard,dsconv
      loss: l1,fusion
      seed: 0,1,2
