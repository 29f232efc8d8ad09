"""The data source behind `data=demo`: synthetic haze over the photographs inside scikit-image."""

from importlib.resources import files
from pathlib import Path

from dehaze_lightning.data.pairs import PairSet
from dehaze_lightning.data.probing import probe_image
from dehaze_lightning.data.synthetic import SyntheticPair
from dehaze_lightning.images.files import read_image

_TRAIN = ("astronaut.png", "motorcycle_left.png", "ihc.png", "retina.jpg", "camera.png", "coins.png", "grass.png")
_VAL = ("rocket.jpg", "gravel.png")
_TEST = ("chelsea.png", "coffee.png")


def demo_pairs() -> PairSet:
    return PairSet(
        _pairs(_TRAIN, variants=1),
        _pairs(_VAL, variants=1),
        _pairs(_TEST, variants=2),
        split="standard",
        layout="synthetic haze over scikit-image's photographs",
    )


def _pairs(names: tuple[str, ...], *, variants: int) -> list[SyntheticPair]:
    paths = [Path(str(files("skimage.data") / name)) for name in names]
    probes = [probe_image(read_image(path), thumbnail=False) for path in paths]
    return [
        SyntheticPair(path, probe, scene=path.name, variant=variant)
        for path, probe in zip(paths, probes, strict=True)
        for variant in range(variants)
    ]
