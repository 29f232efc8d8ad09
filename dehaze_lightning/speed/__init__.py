"""Machinery that makes the blocks faster without changing what they compute."""
