ssim_y:
  _target_: dehaze_lightning.metrics.published.luma.LumaSSIM
