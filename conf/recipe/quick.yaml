# @package _global_
# Ours, for the nano models on a CPU: 1,000 steps.
recipe:
  epochs: 20
  epoch_size: 200
  warmup_epochs: 1
  frozen_bn_epochs: 10
  validate_every_epochs: 4
  lr: 2.0e-3
  final_lr_ratio: 0.01
  betas: [0.9, 0.99]
  weight_decay: 0.01
  anneal_weight_decay: false
  ema_decay: 0.99
data:
  crop: 64
  batch_size: 4
  augment: flip
  val_crop: 512
trainer:
  gradient_clip_val: 1.0
