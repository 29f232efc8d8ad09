# @package _global_
# A short run that is easy to step through, with a traceback to the operation that made a value not finite.
defaults:
  - override /logger: csv

runs_dir: runs/debug
data:
  workers: 0
trainer:
  max_steps: 20
  compile: false
  detect_anomaly: true
