"""The clear images that haze is synthesised over, and their depth maps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dehaze_lightning.data.checks.bit_depth import describe_bits, unfilled
from dehaze_lightning.data.folders.names import fold, folder_role
from dehaze_lightning.data.pairs import Reader
from dehaze_lightning.data.probing import Probe, probe_files
from dehaze_lightning.data.scenes import group_scenes
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.files import find_images
from dehaze_lightning.metrics.ssim import WINDOW
from dehaze_lightning.terminal import counted, listing


@dataclass(frozen=True)
class DepthMap:
    path: Path
    digest: str
    bright: str  # `far` or `near`

    def read(self, read: Reader) -> np.ndarray:
        """From 0 for the nearest point to 1 for the farthest, whatever the file's unit."""
        values = read(self.path)[..., 0].astype(np.float32)
        values = (values - values.min()) / max(float(np.ptp(values)), 1e-12)
        return values if self.bright == "far" else 1 - values


@dataclass(frozen=True)
class ClearImage:
    name: str
    path: Path
    scene: str
    probe: Probe
    depth: DepthMap | None = None


def find_clear_images(root: Path, depth: Path | None) -> dict[str, Path]:
    """The images under `root` by name, but for any in a folder of hazy images or of the depth maps."""

    def is_not_clear(folder: Path) -> bool:
        is_hazy = folder_role(folder.name) == ("hazy", "") and "haz" in fold(folder.name)
        return is_hazy or (depth is not None and folder.resolve() == depth.resolve())

    return {path.relative_to(root).as_posix(): path for path in find_images(root, skip=is_not_clear)}


def check_clear_images(
    paths: Mapping[str, Path], *, scenes: Mapping[str, str], depth: Path | None, depth_bright: str
) -> list[ClearImage]:
    """Decode each image, refuse any that cannot be used, and group by scene those that `scenes` does not name."""
    if depth_bright not in ("far", "near"):
        raise ConfigError(f"Bright parts of a depth map are far or near, not {depth_bright}.")
    probes = probe_files(paths.values(), "clear")
    usable = {name: probe for name, path in paths.items() if isinstance(probe := probes[path], Probe)}
    faults = [probe for probe in probes.values() if isinstance(probe, str)]
    faults += [
        f"{paths[name]} is under {WINDOW} pixels a side" for name, probe in usable.items() if min(probe.size) < WINDOW
    ]
    names = list(usable)
    dark = unfilled([probe.bits for probe in usable.values()])
    faults += [f"{paths[names[place]]} {describe_bits(bits)}" for place, bits in dark.items()]
    grouped = group_scenes(usable, declared=scenes)
    images = [ClearImage(name, paths[name], grouped[name], probe) for name, probe in usable.items()]
    if depth is not None:
        images = _with_depth(images, depth, depth_bright, faults)
    if faults:
        raise DataError(f"The images have {counted(len(faults), 'fault')}:\n{listing(faults)}")
    return images


def _with_depth(images: Sequence[ClearImage], folder: Path, bright: str, faults: list[str]) -> list[ClearImage]:
    maps = defaultdict(list)
    for path in find_images(folder):
        maps[fold(path.relative_to(folder).with_suffix("").as_posix())].append(path)
    probes = probe_files((path for paths in maps.values() for path in paths), "depth")
    paired = []
    for image in images:
        found = maps[fold(Path(image.name).with_suffix("").as_posix())]
        if len(found) != 1:
            faults.append(f"{image.path} needs one depth map of its name in {folder}, and has {len(found)}")
        elif isinstance(probe := probes[found[0]], str):
            faults.append(probe)
        elif abs(probe.width * image.probe.height / (probe.height * image.probe.width) - 1) > 0.05:
            faults.append(f"{found[0]} is {probe.width}x{probe.height}, which is not the shape of {image.path}")
        else:
            paired.append(replace(image, depth=DepthMap(found[0], probe.digest, bright)))
    return paired
