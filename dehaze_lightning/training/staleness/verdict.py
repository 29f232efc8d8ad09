"""Whether a stored run is stale, and whether two runs computed the same thing."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dehaze_lightning.config.specs import foreign_packages
from dehaze_lightning.data.pairs import PairSet
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.evaluation import evaluate, restorer
from dehaze_lightning.inference.weights import open_network
from dehaze_lightning.metrics.protocols import find_protocol
from dehaze_lightning.run_files import RunFiles
from dehaze_lightning.source_code import module_digest
from dehaze_lightning.training.settings import Settings
from dehaze_lightning.training.staleness.behaviour import changed_parts, measure_behaviour

_SAME_SCORE = 0.02  # In dB. Devices differ by far less.


def changes_since(
    result: Mapping[str, Any],
    folder: RunFiles,
    settings: Settings,
    *,
    pairs: PairSet | None = None,
    trust: Sequence[str] | None = None,
    memory: dict[str, Any] | None = None,
) -> list[str]:
    """The parts of a run that now compute something else. The data source can be judged only if `pairs` are given."""
    if result.get("mixed_code"):
        return ["code, while it trained,"]
    if "behaviour" in result:
        then = result["behaviour"]
        return changed_parts(
            then, measure_behaviour(settings, pairs, trust=trust, lengths=then["lengths"], memory=memory)
        )
    # The first release recorded only a hash of each module. Ours have all been rewritten since, so they are judged by
    # whether the weights still give their stored score.
    changed = [
        f"module {name}" for name, then in _own_modules(result).items() if module_digest(name) not in (None, then)
    ]
    if (
        not changed
        and pairs is not None
        and result["status"] == "finished"
        and _scores_otherwise(folder, settings, pairs)
    ):
        changed.append("network")
    return changed


def computed_the_same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool | None:
    """For two seeds of one configuration. It is unknown if only one of them is from the first release."""
    if first.get("mixed_code") or second.get("mixed_code"):
        return first is second
    if "behaviour" in first and "behaviour" in second:
        return not changed_parts(first["behaviour"], second["behaviour"])
    if "source_hash" in first and "source_hash" in second:
        return first["source_hash"] == second["source_hash"]
    return None


def describe_changes(changes: Sequence[str]) -> str:
    return f"This run is stale: its {' and its '.join(changes)} {'has' if len(changes) == 1 else 'have'} changed."


def _own_modules(result: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: then for name, then in result.get("source_hash", {}).items() if not name.startswith("dehaze_lightning.")
    }


def _scores_otherwise(folder: RunFiles, settings: Settings, pairs: PairSet) -> bool:
    pair = min(pairs.scored, key=lambda each: each.size[0] * each.size[1])
    with suppress(DehazeError, OSError, KeyError, ValueError, IndexError):  # Damage is not staleness.
        with folder.scores.open(encoding="utf-8", newline="") as file:
            stored = list(csv.DictReader(file))[list(pairs.scored).index(pair)]
        network = open_network(folder.weights, trust=foreign_packages(settings.network_spec()))
        now = evaluate(restorer(Dehazer(network, device="cpu")), [pair], find_protocol(settings.protocol))
        return now.protocol == stored["protocol"] and abs(now.dehazed[0]["psnr"] - float(stored["psnr"])) > _SAME_SCORE
    return False
