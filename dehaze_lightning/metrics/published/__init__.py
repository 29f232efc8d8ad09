"""The further measures that papers print, as torchmetrics Metrics. Each has a file in conf/metrics."""
