"""Hydra configs: composing them, reading them as users save them, and building the objects that they name."""
