"""Finding the pairs of a folder or list whose files are sound, but do not belong together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dehaze_lightning.data.checks.comparison import compare
from dehaze_lightning.data.checks.verdicts import Measured, Verdict, judge
from dehaze_lightning.data.folders.inspection import Inspection
from dehaze_lightning.data.folders.matches import Match
from dehaze_lightning.data.probing import Probe, probe_image
from dehaze_lightning.data.scenes import most_alike, written_pairs
from dehaze_lightning.errors import DehazeError
from dehaze_lightning.images.files import read_image

_HINTS = 5  # each costs two decodings at every look


def wrong_pairs(pairs: Sequence[tuple[Match, Inspection]], accept: frozenset[str]) -> Iterator[Verdict]:
    """Verdicts whose members are places in `pairs`. Each part of each pair of folders is judged by itself."""
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, (match, _) in enumerate(pairs):
        groups[match.origin, match.part].append(place)
    origins = [origin for origin, _ in groups]
    manifests: dict[Path, Mapping[str, Mapping[str, object]]] = {}
    clear_images: dict[Probe, Path] = {}
    hints = 0
    for (origin, part), places in groups.items():
        measured = [
            Measured(match.hazy, match.clear, found.hazy.bits, found.clear.bits, found.comparison)
            for match, found in map(pairs.__getitem__, places)
        ]
        for verdict in judge(measured, f"{origin}, {part} part" if origins.count(origin) > 1 else origin, accept):
            verdict = replace(verdict, members=[places[member] for member in verdict.members])
            match, found = pairs[verdict.members[0]]
            if all(_is_as_written(*pairs[member], manifests) for member in verdict.members):
                if found.hazy.digest == found.clear.digest:
                    yield replace(verdict, is_meant=True)
                continue
            if verdict.kind == "mismatched" and not found.comparison.movement and (hints := hints + 1) <= _HINTS:
                clear_images = clear_images or {found.clear: match.clear for match, found in pairs}
                verdict = replace(verdict, message=verdict.message + _true_partner(match, clear_images))
            yield verdict


def _is_as_written(match: Match, found: Inspection, manifests: dict[Path, Mapping[str, Mapping[str, object]]]) -> bool:
    """Whether `dehaze synth` made this very pair, which is then true however little shows through its haze."""
    root = match.hazy.absolute().parent.parent.parent
    if root not in manifests:
        manifests[root] = {}
        with suppress(DehazeError, OSError):  # any other program's file of that name
            manifests[root] = {record["hazy"]: record for record in written_pairs(root)}
    record = manifests[root].get("/".join(match.hazy.absolute().parts[-3:]), {})
    if found.hazy.digest == found.clear.digest:
        return record.get("density") == 0
    return record.get("content") == f"{found.hazy.digest}:{found.clear.digest}"


def _true_partner(match: Match, clear_images: Mapping[Probe, Path]) -> str:
    """Naming the right partner shows at once that the numbering has slipped."""
    hazy = read_image(match.hazy)
    for probe in most_alike(probe_image(hazy, "clear"), [each for each in clear_images if each.size == hazy.shape[:2]]):
        clear = read_image(other := clear_images[probe])
        if other != match.clear and clear.shape == hazy.shape and compare(hazy, clear).finding == "sure":
            return f", but that of {other}"
    return ""
