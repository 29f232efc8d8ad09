niqe:
  _target_: dehaze_lightning.metrics.published.niqe.NIQE
  parameters: ??? # the authors' modelparameters.mat, or BasicSR's niqe_pris_params.npz
  channel: grey
