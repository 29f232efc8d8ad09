# @package _global_
# Train on one batch again and again. A network that can learn drives train/loss towards zero.
defaults:
  - override /logger: csv

runs_dir: runs/debug
trainer:
  max_steps: 200
  overfit_batches: 1
