# The SIA-MT paper's "MT+SA".
defaults:
  - sia
  - _self_

shallow_attention:
  order: [spatial]
