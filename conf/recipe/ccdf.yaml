# @package _global_
# The CCDF-gUNet paper's recipe. It states the values marked "paper"; the rest are ours.
recipe:
  epochs: 500 # paper
  epoch_size: null
  warmup_epochs: 20 # paper
  frozen_bn_epochs: 100
  validate_every_epochs: 10
  lr: 2.0e-4
  final_lr_ratio: 0.01
  betas: [0.9, 0.999] # paper
  weight_decay: 0.01 # paper
  anneal_weight_decay: false
  ema_decay: null
data:
  crop: 256
  batch_size: 8
  augment: flip
  val_crop: null
trainer:
  gradient_clip_val: 1.0
