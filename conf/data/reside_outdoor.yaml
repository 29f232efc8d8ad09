defaults:
  - folder
  - _self_

public_set: reside_outdoor
