"""Telling whether the code still computes what it did when a run was trained."""
