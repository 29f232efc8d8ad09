wandb:
  _target_: dehaze_lightning.training.loggers.weights_and_biases.OfflineFallbackLogger
  project: ${oc.env:WANDB_PROJECT,dehaze-lightning}
  entity: null
  group: null # by default, the name of the grid
  tags: []
  mode: auto # online if you are logged in, else offline; or offline, or disabled
  log_model: false # upload model.safetensors as an artifact
  timeout: 30 # seconds to wait for the server at the start; ten times that for uploads at the end
