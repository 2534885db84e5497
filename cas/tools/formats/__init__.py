"""Readers and schemas of other tools' files, which are loaded only when they are needed."""
