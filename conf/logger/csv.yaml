# Only metrics.csv, which every run writes.
_target_: dehaze_lightning.training.dashboards.base.Dashboard
