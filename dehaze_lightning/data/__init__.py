"""Hazy and clear pairs: finding or making them, splitting them by scene, and serving them for training.

A data source is a function, named by `data._target_`, that returns a `pairs.PairSet`.
"""
