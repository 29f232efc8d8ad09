"""Architectures: plain modules that take and return RGB in [0, 1], (batch, 3, height, width), at any size.

Outputs are not clamped, so that the loss has a gradient everywhere.
"""
