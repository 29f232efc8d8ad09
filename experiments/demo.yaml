# @package _global_
# What `make demo` runs: a couple of minutes on two CPU cores.
defaults:
  - override /model: ccdf_gunet_nano
  - override /data: demo

trainer:
  max_steps: 200
  val_every_steps: 100
