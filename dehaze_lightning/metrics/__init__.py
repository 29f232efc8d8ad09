"""Scores of a dehazed image against the clear one."""
