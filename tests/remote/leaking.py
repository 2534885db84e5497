"""A project with a secret in every kind of place, and ways to look for it in decoded bytes."""

import json
import random
from pathlib import Path

from cas.remote import content
from cas.remote.backend import connect
from cas.remote.decoding import Reader
from cas.store import home, step_journal
from cas.store.vault import Vault

from .places import append, assert_alike, save, say

KEY = "made-up-7Qx2-Lm9v-Rt4z"
STARS = "*" * len(KEY)
PLAN = random.Random(1).randbytes(3000).hex().encode()


def in_files(top, key=KEY):
    files = (path for path in Path(top).rglob("*") if path.is_file())
    return [str(path) for path in files if key.encode() in path.read_bytes()]


def in_copy(project, key=KEY):
    """Also in the data folder's part for this copy, which has its shelter."""
    vault = Vault.of(str(project.root))
    decoded = [d for d in vault.digests() if key.encode() in b"".join(map(bytes, vault.chunks(d)))]
    outside = Path(home.private_folder(str(project.root), create=True)).parent
    sheltered = {
        p.relative_to(outside / "vault") for p in outside.glob("vault/*/**/*") if p.is_file()
    }
    top = project.root / ".ralph-cas/vault"
    unshared = [name for name in sheltered if not (top / name).exists()]
    assert (outside / "vault/journal.jsonl").exists()
    return in_files(project.root, key) + in_files(outside, key) + decoded + unshared


def in_remote(place, secret=KEY):
    backend = connect(place.url)
    inventory = content.take_inventory(backend, None)
    reader = Reader(backend, inventory, {}, lambda digest: None)
    decoded = [d for d in inventory.places if secret.encode() in b"".join(reader.content(d))]
    return decoded + [key for key in keys_of(place) if secret.encode() in place.read(key)]


def keys_of(place):
    return [key for top in ("history", "objects", "entries", "packs") for key in place.keys(top)]


def leak(project):
    project.put(b"one", "s.png", note=f"used {KEY}", meta={"auth": KEY})
    project.put(f"a take with {KEY}".encode(), "text.txt")
    project.put(b"a clean take", "text.txt")
    say(project, "before", f"call it with {KEY} please", "after")
    append(project, (json.dumps({"text": "x" * 70_000 + KEY}) + "\n").encode())
    save(project, "notes/plan.md", PLAN + KEY.encode())
    project.track("notes/**")
    project.tag("notes/plan.md@v1", "first")
    save(project, "notes/plan.md", PLAN + b"a delta on the state with the key")
    manifest = json.loads((project.root / "asset-manifest.json").read_text())
    manifest |= {"prompt": "y" * 5000 + KEY, "short": KEY}
    save(project, "asset-manifest.json", json.dumps(manifest).encode())
    project.snapshot()
    manifest = json.loads((project.root / "asset-manifest.json").read_text())
    save(project, "asset-manifest.json", json.dumps(manifest | {"later": 1}).encode())
    project.snapshot()
    step_journal.keep_words(str(project.root), 1, f"curl -H {KEY}")


def share(project, other, place):
    """Push the project, and make `other` its clone."""
    project.remote_add("origin", place.url)
    project.push()
    other.clone(place.url)
    return project, other


def join(joiner, other):
    """Bring both copies in step, and return the notes of the join."""
    notes = joiner.pull(join=True).notes
    joiner.push()
    other.pull()
    assert_alike(joiner, other)
    return notes


def anywhere(project, other, place):
    return in_copy(project) + in_copy(other) + in_remote(place)


def journals(project):
    return [project.root / ".ralph-cas" / name for name in ("journal.jsonl", "vault/journal.jsonl")]
