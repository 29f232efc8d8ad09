# @package _global_
# Table 5 of the CCDF-gUNet paper: the models that we have, on one recipe, each with its own loss.
defaults:
  - override /model: gunet_s
  - override /recipe: ccdf

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: gunet_s,ccdf_gunet
      seed: 0,1,2
