fade:
  _target_: dehaze_lightning.metrics.published.fade.FADE
  parameters: ??? # the folder that holds the two .mat files of the authors' release
