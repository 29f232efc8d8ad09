"""The data source behind `data=demo`: synthetic haze over the photographs inside scikit-image."""

from importlib.resources import files
from pathlib import Path

from dehaze_lightning.data.clear_images import check_clear_images
from dehaze_lightning.data.haze.presets import Haze
from dehaze_lightning.data.haze.source import SyntheticPair
from dehaze_lightning.data.pairs import PairSet

_TRAIN = ("astronaut.png", "motorcycle_left.png", "ihc.png", "retina.jpg", "camera.png", "coins.png", "grass.png")
_VAL = ("rocket.jpg", "gravel.png")
_TEST = ("chelsea.png", "coffee.png")
_HAZE = Haze(("outdoor",), density=(0.5, 1.1))


def demo_pairs() -> PairSet:
    layout = "synthetic haze over scikit-image's photographs"
    return PairSet(_pairs(_TRAIN, 1), _pairs(_VAL, 1), _pairs(_TEST, 2), split="standard", layout=layout)


def _pairs(names: tuple[str, ...], variants: int) -> list[SyntheticPair]:
    paths = {name: Path(str(files("skimage.data") / name)) for name in names}
    images = check_clear_images(paths, scenes={}, depth=None, depth_bright="far")
    return [SyntheticPair(image, _HAZE, variant) for image in images for variant in range(variants)]
