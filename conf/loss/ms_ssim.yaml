ms_ssim:
  _target_: dehaze_lightning.losses.structural.MSSSIMLoss
  weight: 1.0
  crop: ${data.crop}
