# Squeeze and excitation, in CAB's position.
block_attention:
  _target_: dehaze_lightning.layers.timm_blocks.SqueezeExcitation
  _partial_: true
  reduction: 16
