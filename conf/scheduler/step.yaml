_target_: torch.optim.lr_scheduler.StepLR
interval: step # or epoch
step_size: null # by default a quarter of the run
gamma: 0.5
