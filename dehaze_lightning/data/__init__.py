"""Hazy and clear pairs: finding or making them, splitting them by scene, and serving them for training.

A data source is named by `data._target_`. It gives a `pairs.PairSet`, or a Dataset that `own_data` makes into one.
"""
