# Equation 24 of the CCDF-gUNet paper. It gives no weights; these are ours.
defaults:
  - ms_ssim
  - l1
  - _self_

ms_ssim:
  weight: 0.84 # alpha
l1:
  weight: 0.16 # beta
