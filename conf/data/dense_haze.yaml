defaults:
  - folder
  - _self_

public_set: dense_haze
