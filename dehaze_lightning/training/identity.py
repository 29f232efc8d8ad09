"""What makes two runs the same run, and what a run records about the code that made it."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from dehaze_lightning.config.specs import flatten
from dehaze_lightning.data.pairs import PairSet
from dehaze_lightning.losses.objective import Objective
from dehaze_lightning.storage import digest
from dehaze_lightning.training.schedule import Schedule
from dehaze_lightning.training.settings import Settings

_RECORDED_PACKAGES = (
    "dehaze-lightning",
    "torch",
    "torchvision",
    "timm",
    "lightning",
    "numpy",
    "albumentations",
    "opencv-python-headless",
)


def run_identity(
    settings: Settings, objective: Objective, pairs: PairSet, schedule: Schedule, initial_weights: str | None
) -> dict[str, Any]:
    """The settings that affect the result, by dotted key. The data counts by its pixels, not by its paths."""
    counted = settings.model_dump(
        mode="json",
        include={
            **dict.fromkeys(("model", "attention", "conv", "loss", "recipe", "protocol", "seed"), True),
            "data": {"crop", "batch_size", "augment", "resize", "val_crop", "val_pairs"},
            "trainer": {"precision", "accumulate_grad_batches", "gradient_clip_val"},
        },
    )
    for name, details in objective.describe().items():
        counted["loss"][name] |= details
    counted["trainer"] |= {"max_steps": schedule.steps, "val_every_steps": schedule.val_every}
    counted["data"] |= {"split": pairs.split, "fingerprint": pairs.fingerprint()}
    if pairs.unpaired:
        counted["data"]["unpaired"] = digest(" ".join(image.content for image in pairs.unpaired).encode())
    return flatten(counted | ({"init_from": initial_weights} if initial_weights else {}))


def run_id(identity: Mapping[str, Any]) -> str:
    return digest(json.dumps(identity, sort_keys=True).encode())[:10]


def differences(stored: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{key}: {stored.get(key, 'unset')} there, {new.get(key, 'unset')} here"
        for key in sorted({*stored, *new})
        if stored.get(key, ...) != new.get(key, ...)
    ]


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {package: version(package) for package in _RECORDED_PACKAGES}
