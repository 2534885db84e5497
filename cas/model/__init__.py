"""Records, the fold and names: pure, with no I/O."""
