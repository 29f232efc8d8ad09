# Further checkpoints, in the run's checkpoints/model_checkpoint folder.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: val/psnr
  mode: max
  save_top_k: 3
