# @package _global_
# Tables 1 and 2 of the SIA-MT paper: the models that we have, on one recipe. Sweep data for its columns.
defaults:
  - override /model: sia_mt
  - override /recipe: sia

hydra:
  mode: MULTIRUN
  sweeper:
    params: # the first cell is the baseline
      model: sia_mt
      seed: 0,1,2
