"""Synthetic haze, by the atmospheric scattering model: hazy = clear * t + airlight * (1 - t)."""
