"""Classes and functions that have moved since a release, and that stored runs or users' YAML files may name."""

_DASHBOARDS = "dehaze_lightning.training.dashboards."
_MOVED = {
    "dehaze_lightning.data.synthetic.": "dehaze_lightning.data.haze.source.",
    "dehaze_lightning.layers.plain.": "dehaze_lightning.layers.basic.",
    "dehaze_lightning.layers.parts.": "dehaze_lightning.layers.swappable.",
    "dehaze_lightning.layers.depthwise.": "dehaze_lightning.speed.depthwise.",
    f"{_DASHBOARDS}base.Dashboard": "lightning.pytorch.loggers.logger.DummyLogger",
    f"{_DASHBOARDS}tensorboard.TensorBoardDashboard": "lightning.pytorch.loggers.TensorBoardLogger",
    f"{_DASHBOARDS}weights_and_biases.WandbDashboard": (
        "dehaze_lightning.training.loggers.weights_and_biases.OfflineFallbackLogger"
    ),
}


def current_name(name: str) -> str:
    """The name is translated only to import it. The one that was written stays in the run's id."""
    return next((new + name.removeprefix(old) for old, new in _MOVED.items() if name.startswith(old)), name)
