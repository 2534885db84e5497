"""Putting, promoting, reading and purging versions."""
