# The SIA-MT paper's "MT+CA".
defaults:
  - sia
  - _self_

shallow_attention:
  order: [channel]
