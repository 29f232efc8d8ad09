# @package _global_
# SIA-MT. The paper's sizes were not available; these are ours.
defaults:
  - override /attention: sia
  - override /loss: perceptual
  - override /recipe: sia

model:
  _target_: dehaze_lightning.networks.sia_mt.SIAMT
  width: 32
  depth: 2
  window: 8
  # These follow the attention and conv groups, so that instantiate(cfg.model) builds the whole network.
  first_conv: ${oc.select:conv.first_conv,{}}
  shallow_attention: ${oc.select:attention.shallow_attention,{}}
