# Ghost convolution.
first_conv:
  _target_: dehaze_lightning.layers.timm_blocks.GhostConv
  _partial_: true
