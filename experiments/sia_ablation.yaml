# @package _global_
# Table 3 of the SIA-MT paper.
defaults:
  - override /model: sia_mt
  - override /recipe: sia

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: sia_mt
      attention: none,sia_channel,sia_spatial,sia
      seed: 0,1,2
