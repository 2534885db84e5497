"""Any version comes back by the text of SPEC.md alone, without ralph-cas."""

import json
import subprocess
import sys

from cas.encoding.blocks import Kind
from cas.store.vault import Vault
from tests.by_hand import JOURNALS, VAULT, flipped, overwrite, stored_files, write
from tests.encoding.holding import Holding, noise, table, weights

from .pages import blocks

# With these names taken, the program would fail if it leaned on ralph-cas.
WITHOUT_US = "import sys; sys.modules['cas'] = sys.modules['ralph_cas_cli'] = None\n"


def files_at(step):
    text = table(2_200_000).replace(b"paid", b"open", step)
    return {
        "notes.txt": text[:5000],
        "table.csv": text,
        "clip.bin": noise(1 << 20) + b"more" * step,
        "key.bin": noise(300, step),
        **{f"{kind}.npy": weights(400_000, kind, step) for kind in ("f2", "f4", "f8")},
    }


def test_every_version_comes_back_from_packs_entries_and_raw_files(project, no_syncs):
    project.track(list(files_at(0)))
    for step in range(3):
        write(project.root, files_at(step))
        project.snapshot()
    forms = {path.relative_to(project.root / VAULT).parts[0] for path in stored_files(project.root)}
    assert forms == {"objects", "entries", "packs"}
    assert _kinds_of_block(project) == set(Kind)
    for pack in project.root.glob(f"{VAULT}/packs/*"):
        overwrite(pack, flipped(pack.read_bytes(), 20))  # The program needs no index.
    (program,) = blocks("SPEC.md", "python")

    def recover(digest):
        command = [sys.executable, "-c", WITHOUT_US + program, VAULT, digest]
        return subprocess.run(command, cwd=project.root, capture_output=True)

    lines = (project.root / JOURNALS[0]).read_bytes().splitlines()
    events = [event for line in lines for event in json.loads(line)["body"]["events"]]
    takes = {(e["path"], e["take"]["version"]): e["take"] for e in events if e["type"] == "file"}
    # The last version of a file is read through the earlier ones.
    for path, content in files_at(2).items():
        assert recover(takes[path, 3]["blake3"]).stdout == content, path
    assert recover(takes["clip.bin", 1]["blake3"]).stdout == files_at(0)["clip.bin"]
    assert b"no sound copy" in recover("ab" * 32).stderr


def _kinds_of_block(project):
    vault, holding = Vault.of(str(project.root)), Holding()
    entries = list(filter(None, map(vault.entry_of, vault.digests())))
    holding.entries = {entry.header.digest: b"".join(entry.stored()) for entry in entries}
    return set().union(*(holding.kinds(entry.header) for entry in entries))
