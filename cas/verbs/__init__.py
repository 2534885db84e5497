"""The methods of Project, by subject. Each imports its work when called, to start fast."""
