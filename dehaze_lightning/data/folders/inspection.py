"""Decoding the two files of each pair together, so that comparing them needs no second decoding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dehaze_lightning.data.checks.comparison import Comparison, compare
from dehaze_lightning.data.folders.matches import Match
from dehaze_lightning.data.folders.public_sets import BORDER, BORDERED_SIZE, TRIMMED_SIZE
from dehaze_lightning.data.probe_cache import ProbeCache
from dehaze_lightning.data.probing import Probe, decode, in_threads, probe_image
from dehaze_lightning.images.files import file_stamp
from dehaze_lightning.metrics.ssim import WINDOW

_FILES_A_JOB = 64  # of those that share a clear image, which each job decodes once


class Inspection(NamedTuple):
    hazy: Probe
    clear: Probe  # of what is left after any border
    bordered: bool
    comparison: Comparison


def inspect_matches(matches: Sequence[Match]) -> list[Inspection | list[str]]:
    """What was found of each match, or else its faults. A pair is decoded again only after one of its files changes."""
    results: dict[int, Inspection | list[str]] = {}
    waiting: dict[Path, list[int]] = defaultdict(list)
    clear_stamps = {clear: file_stamp(clear) for clear in {match.clear for match in matches}}
    # A pair is remembered under its hazy file, with the digest of the clear image that it was compared with.
    with ProbeCache("pairs") as pairs, ProbeCache("clear") as whole, ProbeCache("trimmed") as trimmed:
        clear_caches = whole, trimmed
        known = [
            {clear: Probe(*entry) for clear, stamp in clear_stamps.items() if (entry := cache.get(clear, stamp))}
            for cache in clear_caches
        ]
        stamps = [file_stamp(match.hazy) for match in matches]
        for place, match in enumerate(matches):
            if entry := pairs.get(match.hazy, stamps[place]):
                hazy, partner, bordered, comparison = entry
                if (clear := known[bordered].get(match.clear)) and (clear.digest, clear.size) == (
                    partner,
                    (*hazy[:2],),
                ):
                    results[place] = Inspection(Probe(*hazy), clear, bordered, Comparison(*comparison))
                    continue
            waiting[match.clear].append(place)

        jobs = [
            places[start : start + _FILES_A_JOB]
            for places in waiting.values()
            for start in range(0, len(places), _FILES_A_JOB)
        ]
        for places, found in in_threads(lambda job: list(_inspect([matches[place] for place in job])), jobs):
            for place, result in zip(places, found, strict=True):
                results[place], match = result, matches[place]
                if isinstance(result, Inspection):
                    values = result.hazy, result.clear.digest, result.bordered, result.comparison
                    pairs.put(match.hazy, stamps[place], values)
                    clear_caches[result.bordered].put(match.clear, clear_stamps[match.clear], result.clear)
    return [results[place] for place in range(len(matches))]


def trim(clear: np.ndarray) -> np.ndarray:
    return clear[BORDER:-BORDER, BORDER:-BORDER]


def _inspect(matches: Sequence[Match]) -> Iterator[Inspection | list[str]]:
    """The `matches` share one clear image."""
    whole = decode(matches[0].clear, "clear")
    versions: dict[bool, tuple[np.ndarray, Probe]] = {}
    for match in matches:
        hazy = decode(match.hazy, "hazy")
        if isinstance(hazy, str) or isinstance(whole, str):
            yield [fault for fault in (hazy, whole) if isinstance(fault, str)]
            continue
        (height, width), clear_size = hazy.shape[:2], whole.shape[:2]
        bordered = ((height, width), clear_size) == (TRIMMED_SIZE, BORDERED_SIZE)
        if (height, width) != clear_size and not bordered:
            yield [f"{match.hazy} is {width}x{height}, but {match.clear} is {clear_size[1]}x{clear_size[0]}"]
        elif min(height, width) < WINDOW:
            yield [f"{match.hazy} is {width}x{height}, and SSIM needs {WINDOW} pixels a side"]
        else:
            if bordered not in versions:
                clear = np.ascontiguousarray(trim(whole)) if bordered else whole
                versions[bordered] = clear, probe_image(clear, "clear")
            clear, probe = versions[bordered]
            yield Inspection(probe_image(hazy, "hazy"), probe, bordered, compare(hazy, clear))
