# @package _global_
# gUNet-S (Song et al.). The other sizes start from this file.
defaults:
  - override /recipe: gunet

model:
  _target_: dehaze_lightning.networks.gunet.GUNet
  width: 24
  depth: 4
  # These follow the attention and conv groups, so that instantiate(cfg.model) builds the whole network.
  first_conv: ${oc.select:conv.first_conv,{}}
  block_attention: ${oc.select:attention.block_attention,{}}
  fusion_attention: ${oc.select:attention.fusion_attention,{}}
