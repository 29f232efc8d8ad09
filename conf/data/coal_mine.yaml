# The CCDF-gUNet paper's 3:1 protocol, on your own pairs: its mine data is private.
defaults:
  - folder
  - _self_

test_fraction: 0.25
