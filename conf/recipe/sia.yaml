# @package _global_
# For SIA-MT. The paper's recipe was not available; every value is ours.
recipe:
  epochs: 200
  epoch_size: 2048
  warmup_epochs: 5
  frozen_bn_epochs: 0
  validate_every_epochs: 5
  lr: 4.0e-4
  final_lr_ratio: 0.01
  betas: [0.9, 0.999]
  weight_decay: 0.01
  anneal_weight_decay: false
  ema_decay: null
data:
  crop: 112 # fits a 64th of O-HAZE's 1286x947 scene
  batch_size: 16
  augment: flip
  val_crop: null
trainer:
  gradient_clip_val: 1.0
