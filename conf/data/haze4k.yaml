defaults:
  - folder
  - _self_

public_set: haze4k
