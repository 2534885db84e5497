"""Copies of a project on another disk or in S3."""
