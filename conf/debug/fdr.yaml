# @package _global_
# Train, validate and score on one batch each, and keep nothing.
trainer:
  fast_dev_run: true
