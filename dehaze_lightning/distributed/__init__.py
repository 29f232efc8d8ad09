"""Processes: the workers of one run, the group that they form, and the launcher that starts them."""
