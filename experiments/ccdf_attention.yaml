# @package _global_
# Table 2 of the CCDF-gUNet paper, and a row with no attention.
defaults:
  - override /model: ccdf_gunet
  - override /recipe: ccdf

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: ccdf_gunet
      attention: none,se,cbam,cal,cab,ca,cab_ca
      seed: 0,1,2
