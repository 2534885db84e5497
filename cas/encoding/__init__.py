"""The byte formats of stored content: entries, packs, and the choice of a delta's base.

Nothing here opens a file. Bytes come and go as iterators of chunks, or through a `Read`.
"""
