# @package _global_
# Print where the time of a short run went.
defaults:
  - override /logger: csv

runs_dir: runs/debug
trainer:
  max_steps: 20
  profiler: simple
