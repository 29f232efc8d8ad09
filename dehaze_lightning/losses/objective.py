"""The weighted sum of loss terms that a run minimises."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dehaze_lightning.components import Spec, build
from dehaze_lightning.errors import ConfigError


class Objective(nn.Module):
    def __init__(self, terms: Mapping[str, nn.Module], weights: Mapping[str, float]) -> None:
        super().__init__()
        self.terms = nn.ModuleDict(terms)
        self.weights = dict(weights)

    @classmethod
    def from_config(cls, config: Mapping[str, Spec]) -> "Objective":
        """Each entry is a `_target_` spec with an optional `weight`."""
        weights = {name: spec.get("weight", 1.0) for name, spec in config.items()}
        for name, weight in weights.items():
            if not isinstance(weight, int | float) or not weight >= 0:
                raise ConfigError(f"loss.{name}.weight must be a number, 0 or more, not {weight!r}.")
        if not any(weights.values()):
            raise ConfigError("The loss needs at least one term with a weight above 0.")
        terms = {
            name: build({key: value for key, value in spec.items() if key != "weight"}, f"loss.{name}")
            for name, spec in config.items()
        }
        return cls(terms, weights)

    def forward(
        self, output: Tensor, clear: Tensor, *, network: nn.Module | None = None, hazy: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The total, and each term before weighting.

        A term with a `prediction(network, hazy, output)` method scores what that returns in place of `output`.
        """
        predictions = {
            name: predict(network, hazy, output) if (predict := getattr(term, "prediction", None)) else output
            for name, term in self.terms.items()
        }
        # Casting alone is not enough: autocast would turn SSIM's convolutions back to 16 bits.
        with torch.autocast(output.device.type, enabled=False):
            values = {name: term(predictions[name].float(), clear.float()) for name, term in self.terms.items()}
            return torch.stack([self.weights[name] * value for name, value in values.items()]).sum(), values

    def describe(self) -> dict[str, dict[str, object]]:
        """Each term's weight, and whatever it chose for itself and keeps in a `details` attribute."""
        return {
            name: {"weight": self.weights[name], **getattr(term, "details", {})} for name, term in self.terms.items()
        }
