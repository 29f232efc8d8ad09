tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: ""
  version: tensorboard # a folder in the run's own
  default_hp_metric: false
