"""Building a long history in the current folder: python grow.py VERSIONS APPENDS"""

import json
import sys
import tempfile
from pathlib import Path

from blake3 import blake3

import cas
from cas.model.chain import chain_lines, encode_record
from cas.model.clock import timestamp
from cas.model.records import Commit, Sealed
from cas.store.layout import Layout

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
    for path, data in ((LOG, log), *((path, journal) for path in Layout(".").journals)):
        with open(path, "ab") as file:
            file.write(data)
    project.log("user-prompt", {"text": "the last"})


if __name__ == "__main__":
    add_versions(cas.Project("."), int(sys.argv[1]))
    add_appends(cas.Project("."), int(sys.argv[2]))
