"""Classes and functions that have moved since a release, and that stored runs or users' YAML files may name."""

_MOVED = {
    "dehaze_lightning.data.synthetic.": "dehaze_lightning.data.haze.source.",
    "dehaze_lightning.layers.plain.": "dehaze_lightning.layers.basic.",
    "dehaze_lightning.layers.parts.": "dehaze_lightning.layers.swappable.",
    "dehaze_lightning.layers.depthwise.": "dehaze_lightning.speed.depthwise.",
}


def current_name(name: str) -> str:
    """The name is translated only to import it. The one that was written stays in the run's id."""
    return next((new + name.removeprefix(old) for old, new in _MOVED.items() if name.startswith(old)), name)
