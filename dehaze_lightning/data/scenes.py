"""Recognising one scene in several files.

Names cannot be relied on: repacked sets copy a clear image once for each hazy one, Haze4K restarts its numbers in
each split, and RESIDE holds the same photograph as a JPEG for training and a PNG for testing.
"""

from collections.abc import Mapping
from pathlib import Path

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
    manifest = read_document(root / MANIFEST_NAME) or {"pairs": []}
    return {pair["clear"]: pair["scene"] for pair in manifest["pairs"]}


def group_scenes(clear_images: Mapping[str, Probe], *, declared: Mapping[str, str]) -> dict[str, str]:
    """Map each image's name to its scene's: the declared one, or the first name among the images that show it."""
    clear_images = {name: probe for name, probe in clear_images.items() if name not in declared}
    probes = list({probe.digest: probe for _, probe in sorted(clear_images.items())}.values())
    scenes = DisjointSet(probe.digest for probe in probes)
    if probes:
        for first, second in _lookalikes(np.stack([probe.thumbnail_pixels() for probe in probes])):
            scenes.merge(probes[first].digest, probes[second].digest)
    names: dict[str, str] = {}
    return {**declared} | {
        name: names.setdefault(scenes[probe.digest], name) for name, probe in sorted(clear_images.items())
    }


def _lookalikes(thumbnails: np.ndarray) -> list[tuple[int, int]]:
    patterns = thumbnails.astype(np.float32)
    patterns -= patterns.mean((1, 2), keepdims=True)
    (textured,) = np.nonzero(patterns.std((1, 2, 3)) > _FLAT_DEVIATION)
    patterns = patterns[textured].reshape(len(textured), THUMBNAIL_SIDE**2 * 3)
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)

    # Scaled block sums are an orthogonal projection: distances only shrink, so the tree misses no match.
    block = THUMBNAIL_SIDE // _COARSE_SIDE
    coarse = patterns.reshape(-1, _COARSE_SIDE, block, _COARSE_SIDE, block * 3).sum((2, 4)) / np.sqrt(3 * block**2)
    tree = KDTree(coarse.reshape(-1, _COARSE_SIDE**2))
    matched = np.zeros(len(patterns), bool)
    links = []
    for index, pattern in enumerate(patterns):
        if matched[index]:  # or a fixed camera's frames would each be compared with all the others
            continue
        near = np.array(tree.query_ball_point(tree.data[index], _SAME_SCENE_DISTANCE))
        near = near[np.linalg.norm(patterns[near] - pattern, axis=1) < _SAME_SCENE_DISTANCE]
        matched[near] = True
        links += [(textured[index], other) for other in textured[near]]
    return links
