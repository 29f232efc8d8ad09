"""The weighted sum of loss terms that a run minimises."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dehaze_lightning.config.specs import Spec, build
from dehaze_lightning.errors import ConfigError

_USUAL_READS = ("output", "clear")
_ALWAYS_PROVIDED = (*_USUAL_READS, "hazy", "pyramid")


class Objective(nn.Module):
    """Each term is called with the two tensors that it `reads`.

    Terms are frozen, but for a module that one keeps as `learned`. That is trained and saved with the network.
    """

    def __init__(
        self,
        terms: Mapping[str, nn.Module],
        weights: Mapping[str, float],
        reads: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        super().__init__()
        self.terms = nn.ModuleDict(terms)
        self.reads = {name: tuple((reads or {}).get(name, _USUAL_READS)) for name in terms}
        # A critic's own loss is logged as a term, but is no part of the network's.
        self.weights = dict(weights) | {f"{name}_critic": 0.0 for name in terms if hasattr(terms[name], "critic_loss")}

    @classmethod
    def from_config(cls, config: Mapping[str, Spec]) -> "Objective":
        """Each entry is a `_target_` spec with an optional `weight` and `reads`."""
        weights = {name: spec.get("weight", 1.0) for name, spec in config.items()}
        for name, weight in weights.items():
            if not isinstance(weight, int | float) or not weight >= 0:
                raise ConfigError(f"loss.{name}.weight must be a number, 0 or more, not {weight!r}.")
        if not any(weights.values()):
            raise ConfigError("The loss needs at least one term with a weight above 0.")
        terms = {
            name: build({key: value for key, value in spec.items() if key not in ("weight", "reads")}, f"loss.{name}")
            for name, spec in config.items()
        }
        return cls(terms, weights, {name: spec["reads"] for name, spec in config.items() if "reads" in spec})

    def check_reads(self, provided: Collection[str], model: str) -> None:
        for name, reads in self.reads.items():
            if missing := [key for key in reads if key not in (*_ALWAYS_PROVIDED, *provided)]:
                raise ConfigError(f"model={model} cannot use loss.{name}, which reads its {missing[0]}.")

    def forward(
        self, output: Tensor, clear: Tensor, *, network: nn.Module | None = None, **others: Any
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """What to minimise, and each term before weighting. `others` holds `hazy`, and what the network provides.

        A term with a `prediction(network, hazy, output)` method scores what that returns in place of `output`.
        """
        given = {"output": output, "clear": clear, "pyramid": [output], **others}
        arguments = {name: [given[key] for key in reads] for name, reads in self.reads.items()}
        for name, term in self.terms.items():
            if predict := getattr(term, "prediction", None):
                arguments[name][0] = predict(network, given["hazy"], output)
        values, critics = {}, {}
        # Casting alone is not enough: autocast would turn SSIM's convolutions back to 16 bits.
        with torch.autocast(output.device.type, enabled=False):
            for name, term in self.terms.items():
                values[name] = term(*map(_in_fp32, arguments[name]))
                if not isinstance(values[name], Tensor) or values[name].ndim:
                    raise ConfigError(f"loss.{name} must return a scalar tensor, such as the mean of its errors.")
                if critic_loss := getattr(term, "critic_loss", None):
                    critics[f"{name}_critic"] = critic_loss(*map(_in_fp32, arguments[name]))
            total = torch.stack([*(self.weights[name] * value for name, value in values.items()), *critics.values()])
            return total.sum(), values | critics

    def learned(self) -> dict[str, nn.Module]:
        """By their names in the state dict."""
        parts = {f"terms.{name}.learned": getattr(term, "learned", None) for name, term in self.terms.items()}
        return {name: part for name, part in parts.items() if part is not None}

    def frozen_state(self, prefix: str) -> dict[str, Tensor]:
        """What is built anew on resume, such as VGG, and so need not be saved."""
        learned = tuple(f"{prefix}{name}." for name in self.learned())
        return {key: value for key, value in self.state_dict(prefix=prefix).items() if not key.startswith(learned)}

    def describe(self) -> dict[str, dict[str, object]]:
        """Each term's weight, and whatever it chose for itself and keeps in a `details` attribute."""
        return {
            name: {"weight": self.weights[name], **getattr(term, "details", {})} for name, term in self.terms.items()
        }


def _in_fp32(value: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
    return value.float() if isinstance(value, Tensor) else [each.float() for each in value]
