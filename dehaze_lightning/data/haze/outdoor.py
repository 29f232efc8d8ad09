"""Outdoor haze: it thickens with distance, under a bright and slightly tinted sky."""

import numpy as np

from dehaze_lightning.data.haze.fields import View


def outdoor_haze(clear: np.ndarray, view: View, rng: np.random.Generator) -> np.ndarray:
    y, _ = view.coordinates()
    depth = np.clip(0.7 + rng.uniform(0, 0.6) * (0.5 - y) + 0.12 * view.noise(rng, 2, octaves=2), 0.1, None)
    transmission = view.enlarge(np.exp(-rng.uniform(0.6, 1.5) * depth))
    airlight = np.clip(rng.uniform(0.75, 1.0) + rng.uniform(-0.03, 0.03, 3), 0, 1).astype(np.float32)
    return clear * transmission + airlight * (1 - transmission)
