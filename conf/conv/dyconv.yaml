# Dynamic convolution.
first_conv:
  _target_: dehaze_lightning.layers.dynamic_conv.DynamicConv
  _partial_: true
  kernels: 4
  temperature: 34
  cooling: 0.1 # the share of training over which the temperature falls to 1
