"""Answers drawn from the store and the logs."""
