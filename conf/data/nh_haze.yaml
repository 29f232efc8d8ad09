defaults:
  - folder
  - _self_

public_set: nh_haze
