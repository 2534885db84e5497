"""Comparing the disk with the state, and making it agree."""
