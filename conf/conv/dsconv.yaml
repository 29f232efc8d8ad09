# Dynamic snake convolution.
first_conv:
  _target_: dehaze_lightning.layers.snake_conv.SnakeConv
  _partial_: true
  kernel_size: 9
