"""Extra measures: any torchmetrics Metric, from the `metrics` config group, applied to one image at a time."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dehaze_lightning.config.specs import Spec, build
from dehaze_lightning.errors import ConfigError, DehazeError, explain
from dehaze_lightning.metrics.measures import EXTRA_MEASURES, MEASURES, Measure
from dehaze_lightning.metrics.strips import Prepare, as_floats
from dehaze_lightning.storage import weights_digest

if TYPE_CHECKING:  # torchmetrics takes seconds to import, and most scoring needs none of it
    from torchmetrics import Metric

# A measure's name becomes a key in summaries and logs, and a column of scores.csv, beside these.
_TAKEN_NAMES = {
    *MEASURES,
    *(EXTRA_MEASURES, "undefined", "count", "protocol", "fingerprint", "notes", "split", "model"),
    *("image", "images", "scene", "loss", "step", "before_after", "per_image"),
}
_MARK = "_dehaze_lightning_mark"
_TRIAL_SIDE = 192  # MS-SSIM, NIQE and the like refuse smaller images


def build_metrics(config: Mapping[str, Spec | None]) -> dict[str, Metric]:
    """Build each metric and try it on one image, so that a mistake shows before training and not after it."""
    metrics = {}
    with torch.random.fork_rng(devices=[]):  # building a metric's layers must not change what a run draws
        for name, spec in config.items():
            if spec is None:
                continue
            if not isinstance(spec, Mapping):
                raise ConfigError(f"metrics.{name} must hold a _target_ that names a torchmetrics Metric.")
            metrics[name] = build(dict(spec), f"metrics.{name}")
    check_metrics(metrics)
    metric_marks(metrics)
    return metrics


def trial_image() -> Tensor:
    return torch.rand(3, _TRIAL_SIDE, _TRIAL_SIDE, generator=torch.Generator().manual_seed(0))


def metric_marks(metrics: Mapping[str, Metric]) -> list[str]:
    """Text for each metric that changes with its class, settings or weights, or with what it gives for a fixed image.

    Each metric is tried once, so it must not be changed afterwards.
    """
    for name, metric in metrics.items():
        if _MARK not in vars(metric):
            value = image_values({name: metric}, 0.8 * trial_image() + 0.1, trial_image())[name]
            settings = {
                key: each
                for key, each in vars(metric).items()
                if isinstance(each, str | int | float | tuple) and not key.startswith("_")
            }
            weights = weights_digest({key: each.float().cpu() for key, each in metric.state_dict().items()})
            vars(metric)[_MARK] = f"{type(metric).__module__}.{type(metric).__qualname__} {settings} {weights} {value}"
    return [f"{name} {vars(metric)[_MARK]}" for name, metric in metrics.items()]


def check_metrics(metrics: Mapping[str, Metric]) -> None:
    """Refuse what is not a Metric, and names that results could not hold."""
    if not metrics:
        return
    from torchmetrics import Metric

    for name, metric in metrics.items():
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
            raise ConfigError(f"metrics.{name}: a metric's name may hold only letters, digits, _ and -.")
        if name.lower() in _TAKEN_NAMES or name.lower().startswith("hazy_"):
            raise ConfigError(f"metrics.{name}: results already use the name {name.lower()}. Choose another.")
        if not isinstance(metric, Metric):
            raise ConfigError(f"metrics.{name} is a {type(metric).__name__}, not a torchmetrics Metric.")


def describe_metrics(metrics: Mapping[str, Metric]) -> dict[str, Measure]:
    """A metric may say how it is printed with a `Measure` in its attribute `measure`. Otherwise its name is used."""
    return {
        name: declared
        if isinstance(declared := getattr(metric, "measure", None), Measure)
        else Measure(name, 4, higher_is_better=metric.higher_is_better)
        for name, metric in metrics.items()
    }


def needs_clear(metric: Metric) -> bool:
    """A full-reference metric has `update(preds, target)`, and a no-reference one has `update(preds)`."""
    parameters = inspect.signature(metric.update).parameters
    required = [each for each in parameters.values() if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    return len(required) != 1 or required[0].kind == required[0].VAR_POSITIONAL or "target" in parameters


def image_values(
    metrics: Mapping[str, Metric], output: Tensor, clear: Tensor | None, prepare: Prepare = as_floats
) -> dict[str, float]:
    """Score one image, (3, height, width) in [0, 1], with each metric. A value may be infinite or not a number."""
    values = {}
    for name, metric in metrics.items():
        if clear is None and needs_clear(metric):
            raise ConfigError(f"The metric {name} needs a clear image to compare with.")
        images = [output, clear] if clear is not None and needs_clear(metric) else [output]
        try:
            value = _value(metric, images, prepare)
        except Exception as error:
            if isinstance(error, DehazeError) or explain(error):
                raise
            height, width = output.shape[1:]
            cause = f"{type(error).__name__}: {error}"
            raise ConfigError(f"The metric {name} failed on an image of {width}x{height}. {cause}") from error
        if not (isinstance(value, int | float) or (isinstance(value, Tensor) and value.numel() == 1)):
            made = f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise ConfigError(f"The metric {name} must compute a single number for an image, not {made}.")
        values[name] = float(value)
    return values


@torch.no_grad()
def _value(metric: Metric, images: list[Tensor], prepare: Prepare) -> object:
    device = images[0].device
    # Each metric gets its own copies, because some change their inputs and some refuse strided ones.
    batches = [prepare(image).to(device).contiguous() for image in images]
    metric.to(device).eval()
    with torch.autocast(device.type, enabled=False), torch.random.fork_rng(devices=[]), _in_this_process(metric):
        metric.reset()
        metric.update(*batches)
        value = metric.compute()
        metric.reset()
    return value


@contextmanager
def _in_this_process(metric: Metric) -> Iterator[None]:
    """Under DDP, `compute` would otherwise pool this image with those that the other ranks are scoring."""
    from torchmetrics import Metric

    before = [(part, part.distributed_available_fn) for part in metric.modules() if isinstance(part, Metric)]
    for part, _ in before:
        part.distributed_available_fn = lambda: False
    try:
        yield
    finally:
        for part, function in before:
            part.distributed_available_fn = function
