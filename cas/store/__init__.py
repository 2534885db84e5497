"""The disk, the objects, the journal and the lock."""
