"""Steps: the history of a project's files in this copy, and taking any of it back."""
