l2:
  _target_: torch.nn.MSELoss
  weight: 1.0
