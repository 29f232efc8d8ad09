ssim:
  _target_: dehaze_lightning.losses.structural.SSIMLoss
  weight: 1.0
