"""Reading stored content from SPEC.md alone, so that the product is not its own witness."""

import os
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from blake3 import blake3

_MARKER, _HEADER_BYTES = b"\x89RCE", 89
_FORMS = ("raw", "zstd", "planes", "same", "patch", "difference")
_PACKS_IN_A_MERGE = 7


@cache
def _decoder():
    """The `decode` of the recovery program that SPEC.md prints."""
    text = (Path(__file__).parents[2] / "SPEC.md").read_text()
    program = re.search(r"```python\n(import sys\n.*?)\ndef candidates", text, re.DOTALL)[1]
    exec(program, names := {})
    return names["decode"]


def _files_under(folder):
    with suppress(FileNotFoundError), os.scandir(folder) as found:
        for each in found:
            if each.is_dir():
                yield from _files_under(each.path)
            else:
                with open(each.path, "rb", buffering=0) as file:
                    yield each.path, file.readall()


def _entries_in(data):
    at = data.find(_MARKER)
    while at >= 0:
        header, end = data[at : at + _HEADER_BYTES], at + 1
        if blake3(header[:85]).digest(4) == header[85:]:
            end = at + _HEADER_BYTES + int.from_bytes(header[75:81], "little")
            yield data[at:end]
        at = data.find(_MARKER, end)


class PlainReader:
    """It reads every file at every call, and decodes only the entries that are new to it."""

    def __init__(self):
        self.contents = {}  # All that it has ever read, by digest.
        self.met = Counter()  # The stored forms among them.
        self._sound = set()
        self._pack_of = {}

    def digests_in(self, *folders):
        """What can be read whole from these folders, which are laid out as a vault is."""
        found, waiting = set(), []
        for folder in folders:
            for path, data in _files_under(f"{folder}/objects"):
                name = path[-65:].replace("/", "")
                if self.contents.get(name) == data or blake3(data).hexdigest() == name:
                    self.contents.setdefault(name, data)
                    found.add(name)
            for _, data in _files_under(f"{folder}/entries"):
                waiting += _entries_in(data)
            for path, data in _files_under(f"{folder}/packs"):
                waiting += (entries := list(_entries_in(data)))
                self._note_merge(folder, path, entries)
        while ready := [each for each in waiting if not each[68] or each[36:68].hex() in found]:
            waiting = [each for each in waiting if each[68] and each[36:68].hex() not in found]
            found.update(each[4:36].hex() for each in ready if self._is_sound(each))
        return found

    def _is_sound(self, entry):
        if entry not in self._sound:
            name, payload = entry[4:36].hex(), entry[_HEADER_BYTES:]
            if blake3(payload).digest(4) != entry[81:85]:
                return False
            base = self.contents[entry[36:68].hex()] if entry[68] else b""
            content = b"".join(_decoder()(payload, base))
            if blake3(content).hexdigest() != name:
                return False
            self.contents[name] = content
            self._sound.add(entry)
            place = "large" if len(content) >> 20 else "packed"
            self.met.update([f"{place} {_FORMS[payload[0] >> 4]}"] if payload else ())
        return True

    def _note_merge(self, folder, pack, entries):
        if (folder, pack) not in self._pack_of:
            keys = [(folder, pack), *((folder, each[4:36]) for each in entries)]
            if len({self._pack_of.get(key) for key in keys} - {None}) >= _PACKS_IN_A_MERGE:
                self.met["merged packs"] += 1
            self._pack_of |= dict.fromkeys(keys, pack)
