# @package _global_
# The gUNet authors' recipe for sizes T and S.
recipe:
  epochs: 1000
  epoch_size: 16384 # crops in an epoch; null for one from each training pair
  warmup_epochs: 50
  frozen_bn_epochs: 200 # at the end, BatchNorm uses its running statistics
  validate_every_epochs: 10
  lr: 1.6e-3
  final_lr_ratio: 0.01
  betas: [0.9, 0.999]
  weight_decay: 0.01
  anneal_weight_decay: true
  ema_decay: null
data:
  crop: 256
  batch_size: 128
  augment: flip_rotate # or flip, or none
  val_crop: null # validate on the centre of each image; null for all of it
trainer:
  gradient_clip_val: null
