l1:
  _target_: torch.nn.L1Loss
  weight: 1.0
