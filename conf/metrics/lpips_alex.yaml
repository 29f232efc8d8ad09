lpips_alex:
  _target_: dehaze_lightning.metrics.published.lpips.LPIPS
  backbone: alex
  weights: ??? # torchvision's alexnet-owt-7be5be79.pth
