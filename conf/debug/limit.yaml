# @package _global_
# Three short epochs, with little validation and a small test.
defaults:
  - override /logger: csv

runs_dir: runs/debug
trainer:
  max_epochs: 3
  limit_train_batches: 5
  limit_val_batches: 2
  limit_test_batches: 2
