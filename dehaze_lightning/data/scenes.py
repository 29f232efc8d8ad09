"""Recognising one scene in several files.

Names cannot be relied on: repacked sets copy a clear image once for each hazy one, Haze4K restarts its numbers in
each split, and RESIDE holds the same photograph as a JPEG for training and a PNG for testing.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from dehaze_lightning.data.probing import THUMBNAIL_SIDE, Probe
from dehaze_lightning.storage import read_document

MANIFEST_NAME = "parameters.json"

# Between thumbnails of zero mean and unit length. On 200 photographs, resizing or JPEG at quality 30 moved a
# thumbnail by less than this, and no two photographs were closer than 0.49.
_SAME_SCENE_DISTANCE = 0.12
_FLAT_DEVIATION = 2.0  # of 255: below it, a thumbnail is mostly rounding, and only identical pixels match
_COARSE_SIDE = 4


def declared_scenes(root: Path) -> dict[str, str]:
    """The scene of each clear image of a set that `dehaze synth` wrote.

    Pixels would mislead there: relighting makes one photograph look like many, and a fixed camera's training and
    test footage look like one.
    """
    return {pair["clear"]: pair["scene"] for pair in written_pairs(root)}


def written_pairs(root: Path) -> list[dict[str, Any]]:
    """What `dehaze synth` recorded of each pair, if it wrote the set at `root`."""
    pairs: list[dict[str, Any]] = (read_document(root / MANIFEST_NAME) or {}).get("pairs", [])
    return pairs


def group_scenes(clear_images: Mapping[str, Probe], *, declared: Mapping[str, str]) -> dict[str, str]:
    """Map each image's name to its scene's: the declared one, or the first name among the images that show it."""
    clear_images = {name: probe for name, probe in clear_images.items() if name not in declared}
    probes = list({probe.digest: probe for _, probe in sorted(clear_images.items())}.values())
    scenes = DisjointSet(probe.digest for probe in probes)
    patterns = _Patterns(probes)
    matched: set[int] = set()
    for index, probe in enumerate(patterns.probes):
        if index not in matched:  # or a fixed camera's frames would each be compared with all the others
            matched.update(near := patterns.near(patterns, index))
            for other in near:
                scenes.merge(probe.digest, patterns.probes[other].digest)
    names: dict[str, str] = {}
    return {**declared} | {
        name: names.setdefault(scenes[probe.digest], name) for name, probe in sorted(clear_images.items())
    }


def joined_scenes(scenes: Mapping[str, str], labels: Sequence[tuple[str, str]]) -> dict[str, str]:
    """`scenes`, joined wherever the user gave two images one label. Labels never part images that look alike."""
    if not labels:
        return dict(scenes)
    groups = DisjointSet(scenes.values())
    firsts: dict[str, str] = {}
    for name, label in labels:
        groups.merge(scenes[name], firsts.setdefault(" ".join(label.casefold().split()), scenes[name]))
    names = {scene: first for group in groups.subsets() for first in [min(group)] for scene in group}
    return {name: names[scene] for name, scene in scenes.items()}


def most_alike(image: Probe, others: Sequence[Probe]) -> list[Probe]:
    """The one of `others` that looks most like `image`, or none if there is nothing to tell them by."""
    ours, theirs = _Patterns([image]), _Patterns(others)
    return [theirs.probes[(theirs.vectors @ vector).argmax()] for vector in ours.vectors if theirs.probes]


def same_scenes(images: Sequence[Probe], others: Sequence[Probe]) -> set[str]:
    """The digests of those `images` that are identical to one of the `others`, or look like one."""
    ours, theirs = _Patterns(images), _Patterns(others)
    alike = {probe.digest for index, probe in enumerate(ours.probes) if theirs.near(ours, index)}
    return alike | ({probe.digest for probe in images} & {probe.digest for probe in others})


class _Patterns:
    """Thumbnails at zero mean and unit length, which can be searched by distance. Flat ones are left out."""

    def __init__(self, probes: Sequence[Probe]) -> None:
        pixels = np.array([probe.thumbnail_pixels() for probe in probes], np.float32)
        pixels = pixels.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)
        pixels -= pixels.mean((1, 2), keepdims=True)
        (textured,) = np.nonzero(pixels.std((1, 2, 3)) > _FLAT_DEVIATION)
        self.probes = [probes[index] for index in textured.tolist()]
        self.vectors = pixels[textured].reshape(len(textured), THUMBNAIL_SIDE**2 * 3)
        self.vectors /= np.linalg.norm(self.vectors, axis=1, keepdims=True)

        # Scaled block sums are an orthogonal projection: distances only shrink, so the tree misses no match.
        block = THUMBNAIL_SIDE // _COARSE_SIDE
        coarse = self.vectors.reshape(-1, _COARSE_SIDE, block, _COARSE_SIDE, block * 3).sum((2, 4))
        self.tree = KDTree(coarse.reshape(-1, _COARSE_SIDE**2) / np.sqrt(3 * block**2))

    def near(self, source: "_Patterns", index: int) -> list[int]:
        """Which of these patterns show the same scene as one pattern of `source`."""
        near = np.array(self.tree.query_ball_point(source.tree.data[index], _SAME_SCENE_DISTANCE), int)
        return near[np.linalg.norm(self.vectors[near] - source.vectors[index], axis=1) < _SAME_SCENE_DISTANCE].tolist()
