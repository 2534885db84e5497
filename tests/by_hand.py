"""What a user does without the store: write, hash and damage files, run git, and wait.

Tests find and damage stored content only through this module, so a new way of storing it changes
them in one place. `content` is the bytes or their digest, and `copy` is one of `COPIES`.
"""

import itertools
import json
import shutil
import subprocess
import time

from blake3 import blake3

from cas.encoding.entry import HEADER_SIZE
from cas.encoding.pack import Pack, build_pack
from cas.encoding.streams import reader
from cas.store.vault import Vault

# Where SPEC.md says that things are. The journals are in the order of writing.
STORE, MANIFEST = ".ralph-cas", "asset-manifest.json"
CONFIG, TMP, VAULT = f"{STORE}/config.toml", f"{STORE}/tmp", f"{STORE}/vault"
JOURNALS, LOCK = (f"{VAULT}/journal.jsonl", f"{STORE}/journal.jsonl"), f"{VAULT}/lock"
_FOLDERS = {"object": f"{STORE}/objects", "vault": f"{VAULT}/objects"}
COPIES = tuple(_FOLDERS)


def digest(content):
    return blake3(content).hexdigest()


def write(root, contents):
    for name, content in contents.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def overwrite(path, content):
    """Write in place, and so through any link. The chmod lets every user do what root can."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = path.stat().st_mode if path.exists() else 0o644
    path.touch()
    path.chmod(mode | 0o200)
    path.write_bytes(content)
    path.chmod(mode)


def flipped(content, at, bit=1):
    changed = bytearray(content)
    changed[at] ^= bit
    return bytes(changed)


def _name(content):
    return content if isinstance(content, str) else digest(content)


def _entries(pack):
    """The digest, start and end of each entry of a sound pack."""
    data = pack.read_bytes()
    rows = sorted(Pack(reader(data), len(data)), key=lambda row: row[1])
    ends = [*(offset for _, offset in rows[1:]), len(data)]
    return {name: (offset, end) for (name, offset), end in zip(rows, ends, strict=False)}


def stored_at(root, content, copy="vault"):
    """The file that holds this copy of the content, or would hold it raw."""
    name = _name(content)
    raw = root / _FOLDERS[copy] / name[:2] / name[2:]
    if copy != "vault" or raw.exists():
        return raw
    packs = (pack for pack in sorted(root.glob(f"{VAULT}/packs/*")) if name in _entries(pack))
    return next(itertools.chain(root.glob(f"{VAULT}/entries/{name[:2]}/{name[2:]}"), packs), raw)


def is_stored(root, content, copy="vault"):
    """Whether this copy is there, and is sound."""
    if copy == "vault":
        return Vault.of(str(root)).is_sound(_name(content))
    path = stored_at(root, content, copy)
    return path.is_file() and digest(path.read_bytes()) == _name(content)


def stored_files(root, copy="vault"):
    """Every file that holds content of this kind of copy."""
    encoded = (f"{VAULT}/entries/*/*", f"{VAULT}/packs/*") if copy == "vault" else ()
    return sorted(
        path for where in (f"{_FOLDERS[copy]}/*/*", *encoded) for path in root.glob(where)
    )


def stored_contents(root):
    """All that the vault holds, decoded, whether or not the journal names it."""
    vault = Vault.of(str(root))
    return [b"".join(map(bytes, vault.chunks(name))) for name in vault.digests()]


def damage_stored(root, content, how, copy="vault", *, at=0):
    """Damage one copy, and return the path that a finding about it would name.

    `how` is "lose", "flip" (the byte `at`), "cut" (to half), or the bytes to put in its place.
    An object is one file with its working names, so all but "lose" damage those too.
    """
    path = stored_at(root, content, copy)
    if path.suffix == ".pack":
        _damage_in_pack(path, _name(content), how, at)
    elif how == "lose":
        path.unlink()
    elif how == "flip":
        overwrite(path, flipped(path.read_bytes(), at))
    elif how == "cut":
        overwrite(path, path.read_bytes()[: path.stat().st_size // 2])
    else:
        assert isinstance(how, bytes), f"{how!r} is no kind of damage"
        overwrite(path, how)
    return path.relative_to(root).as_posix()


def _damage_in_pack(pack, name, how, at):
    """Only the one entry is hit. Whatever the damage is called, a byte of its payload changes."""
    data, entries = pack.read_bytes(), _entries(pack)
    start, end = entries.pop(name)
    if how != "lose":
        overwrite(pack, flipped(data, min(start + HEADER_SIZE + max(at, 0), end - 1)))
    elif entries:
        overwrite(pack, b"".join(build_pack(data[a:b] for a, b in entries.values())))
    else:
        pack.unlink()


def lose_objects(root):
    """Delete every object, which leaves the vault's copies."""
    shutil.rmtree(root / _FOLDERS["object"])


def manifest(project):
    return json.loads((project.root / MANIFEST).read_text())


def git(root, *arguments):
    return subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True).stdout


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
