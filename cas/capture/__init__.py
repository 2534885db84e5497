"""Keeping files that other tools write."""
