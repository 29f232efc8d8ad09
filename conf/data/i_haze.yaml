defaults:
  - folder
  - _self_

public_set: i_haze
