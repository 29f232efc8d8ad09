# Depthwise separable convolution.
first_conv:
  _target_: dehaze_lightning.layers.timm_blocks.SeparableConv
  _partial_: true
