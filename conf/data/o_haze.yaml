defaults:
  - folder
  - _self_

public_set: o_haze
