"""Log entries: their schemas, appending and reading."""
