lpips:
  _target_: dehaze_lightning.metrics.published.lpips.LPIPS
  backbone: vgg
  weights: ${oc.select:vgg,timm/vgg16.tv_in1k} # a name on the Hugging Face Hub, or a file
