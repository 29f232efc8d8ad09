# Squeeze and excitation, after the convolution of every residual block.
block_attention:
  _target_: dehaze_lightning.layers.timm_blocks.SqueezeExcitation
  _partial_: true
  reduction: 16
