smooth_l1:
  _target_: torch.nn.SmoothL1Loss
  weight: 1.0
  beta: 1.0
