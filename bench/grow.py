"""Building a long history in the current folder: python grow.py VERSIONS APPENDS [STEPS]

Appends and steps are written with the product's encoders, and without its waits for the disk. The
result passes `verify`.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from blake3 import blake3
from msgspec.structs import replace

import cas
from cas.encoding.bases import Stored, choose_base
from cas.encoding.encoder import Encoder
from cas.encoding.entry import Entry
from cas.encoding.pack import build_pack
from cas.encoding.streams import reader
from cas.model.chain import chain_lines, encode_record
from cas.model.clock import timestamp
from cas.model.records import Commit, FileChanged, Sealed
from cas.model.steps import Change, Step, mark
from cas.store import history, step_journal
from cas.store.layout import Layout

SOURCE_FILES = 20
# Merging leaves packs of about this size behind.
_PACK_BYTES = 1 << 20
LOG = "logs/user-prompts.jsonl"


def add_versions(project, count):
    """Ten takes to a slot."""
    with tempfile.TemporaryDirectory() as folder:
        for take in range(10):
            for slot in range(count // 10):
                path = Path(folder, f"{slot // 100}/{slot}.png")
                path.parent.mkdir(exist_ok=True)
                path.write_text(f"{slot} {take}")
            project.put(folder, "takes")


def add_appends(project, count):
    """A commit for each entry, as `log` writes it, without waiting for the disk each time."""
    head, chain, log, journal = project.verify(quick=True).head, "", bytearray(), bytearray()
    for number in range(count):
        text = json.dumps({"timestamp": timestamp(), "text": f"attempt {number}"}) + "\n"
        line = text.encode()
        chain = chain_lines(chain, [line])
        seal = Sealed(LOG, len(log), len(line), blake3(line).hexdigest(), chain, text, len(line))
        head, record = encode_record(head, Commit(timestamp(), "log", [seal]))
        log += line
        journal += record
    Path("logs").mkdir()
    _append([LOG], log)
    _append(Layout(".").journals, journal)
    project.log("user-prompt", {"text": "the last"})


def edited(text, number):
    """The source file's bytes with one line changed."""
    lines = text.splitlines(keepends=True)
    lines[random.randrange(len(lines))] = b"value = compute(%d)\n" % number
    return b"".join(lines)


def add_steps(project, count):
    """Each step edits one line of one source file, and is recorded as the hook records it."""
    random.seed(0)
    texts = {
        f"f{n}.py": b"".join(b"line_%d = text(%d)\n" % (line, n) for line in range(200))
        for n in range(SOURCE_FILES)
    }
    for path, text in texts.items():
        Path(path).write_bytes(text)
    project.adopt()
    past, vault = history.load(root := str(Path.cwd())), _Deltas()
    head, length, last = past.state.summary.head, past.length, project.history(tail=1)[0].step
    takes = {path: past.state.files[path].current for path in texts}
    records, steps = [], []
    for number in range(count):
        path, now = f"f{number % SOURCE_FILES}.py", timestamp(time.time() - count + number)
        texts[path], before = edited(texts[path], number), takes[path]
        takes[path] = take = replace(
            before,
            version=before.version + 1,
            blake3=vault.add(path, texts[path]),
            size=len(texts[path]),
            created=now,
            mtime_ns=time.time_ns(),
        )
        head, record = encode_record(head, Commit(now, "snapshot", [FileChanged(path, take)]))
        change = Change("file", path, mark(before), mark(take))
        steps.append(
            step_journal.line_of(Step(last + number + 1, now, "Edit", head, length, [change]))
        )
        records.append(record)
        length += len(record)
    vault.write_packs()
    _append(Layout(".").journals, b"".join(records))
    _append([step_journal.path_in(root)], b"".join(steps))
    for path, text in texts.items():
        Path(path).write_bytes(text)
    project.snapshot()


class _Deltas:
    """Entries in memory, each built on the base that the store would choose."""

    def __init__(self):
        self._entries = {}
        self._series = {}

    def add(self, path, text):
        series = self._series.setdefault(path, [])
        base = choose_base(reversed(series), len(text))
        encoder = Encoder(base, lambda digest: Entry(reader(self._entries[digest])))
        payload = b"".join(encoder.payload([text]))
        header = encoder.header
        self._entries[header.digest] = header.to_bytes() + payload
        series.append(Stored(header.digest, header.base, header.depth, header.stored_size))
        return header.digest

    def write_packs(self):
        packs, size = {}, 0
        for entry in self._entries.values():
            packs.setdefault(size // _PACK_BYTES, []).append(entry)
            size += len(entry)
        for number, entries in packs.items():
            path = Path(Layout(".").vault, f"packs/{number}.pack")
            path.write_bytes(b"".join(build_pack(entries)))
            path.chmod(0o444)


def _append(paths, data):
    for path in paths:
        with open(path, "ab") as file:
            file.write(data)


if __name__ == "__main__":
    for add, count in zip((add_versions, add_appends, add_steps), sys.argv[1:], strict=False):
        if int(count):
            add(cas.Project("."), int(count))
