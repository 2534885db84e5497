"""Files in cache/. Each carries a checksum; one that is missing or damaged only costs time."""

import os
from contextlib import suppress
from typing import TypeVar

import msgspec
from blake3 import blake3

from . import disk, files
from .layout import Layout

_Value = TypeVar("_Value")
_CHECKSUM_BYTES = 32
# Change this with the shape of anything cached, and older files are ignored.
_GENERATION = b"11"


def load(root: str, name: str, shape: type[_Value]) -> _Value | None:
    with suppress(OSError, msgspec.DecodeError):
        data = memoryview(files.read_bytes(f"{Layout(root).cache}/{name}") or b"")
        if _checksum(data[_CHECKSUM_BYTES:]) == data[:_CHECKSUM_BYTES]:
            return msgspec.msgpack.decode(data[_CHECKSUM_BYTES:], type=shape)
    return None


def save(root: str, name: str, value: object) -> None:
    # msgpack has no room for the huge integers that a foreign manifest may hold.
    with suppress(OSError, OverflowError):
        data = msgspec.msgpack.encode(value)
        path = f"{Layout(root).cache}/{name}"
        disk.make_folders(os.path.dirname(path))
        # No rename: on ext4 it would flush the file, and a torn one fails its checksum anyway.
        disk.remove_if_there(path)
        disk.write_new(path, [_checksum(data), data])


def _checksum(data: bytes | memoryview) -> bytes:
    return blake3(_GENERATION).update(data).digest()
