# @package _global_
# Table 4 of the CCDF-gUNet paper.
defaults:
  - override /model: ccdf_gunet
  - override /recipe: ccdf

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: ccdf_gunet
      loss: l1,ssim,ms_ssim,fusion
      seed: 0,1,2
