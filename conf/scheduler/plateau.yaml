# It is stepped after each validation, so patience counts validations.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val/psnr
mode: max
factor: 0.5
patience: 2
