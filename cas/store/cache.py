"""Files in cache/. Each carries a checksum; one that is missing or damaged only costs time."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec
from blake3 import blake3

from . import disk, files
from .layout import Layout

_Value = TypeVar("_Value")
_CHECKSUM_BYTES = 32
# Change this with the shape of anything cached, and older files are ignored.
_GENERATION = b"15"
# For what has kept its shape since the first release, and so outlasts an upgrade.
FIRST_GENERATION = b"1"


def path_of(root: str, name: str) -> str:
    return f"{Layout(root).cache}/{name}"


def load(
    root: str, name: str, shape: type[_Value], generation: bytes = _GENERATION
) -> _Value | None:
    with suppress(OSError):
        return decoded(files.read_bytes(path_of(root, name)) or b"", shape, generation)
    return None


def save(root: str, name: str, value: object, generation: bytes = _GENERATION) -> None:
    # msgpack has no room for the huge integers that a foreign manifest may hold.
    with suppress(OverflowError):
        write(root, name, [encoded(value, generation)])


def write(root: str, name: str, chunks: Iterable[bytes]) -> None:
    with suppress(OSError):
        disk.make_folders(os.path.dirname(path := path_of(root, name)))
        # No rename: on ext4 it would flush the file, and a torn one fails its checksum anyway.
        drop(root, name)
        disk.write_new(path, chunks)


def drop(root: str, name: str) -> None:
    with suppress(OSError):
        disk.remove(path_of(root, name))


def encoded(value: object, generation: bytes = _GENERATION) -> bytes:
    data = msgspec.msgpack.encode(value)
    return _checksum(data, generation) + data


def decoded(data: bytes, shape: type[_Value], generation: bytes = _GENERATION) -> _Value | None:
    body = memoryview(data)[_CHECKSUM_BYTES:]
    with suppress(msgspec.DecodeError):
        if _checksum(body, generation) == data[:_CHECKSUM_BYTES]:
            return msgspec.msgpack.decode(body, type=shape)
    return None


def _checksum(data: bytes | memoryview, generation: bytes) -> bytes:
    return blake3(generation).update(data).digest()
