"""What a user does without the store: write, hash and damage files, run git, and wait.

Tests find and damage stored content only through this module, so a new way of storing it changes
them in one place. `content` is the bytes or their digest, and `copy` is one of `COPIES`.
"""

import json
import shutil
import subprocess
import time

from blake3 import blake3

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


def stored_at(root, content, copy="vault"):
    """The file that holds this copy of the content, or would hold it."""
    name = content if isinstance(content, str) else digest(content)
    return root / _FOLDERS[copy] / name[:2] / name[2:]


def is_stored(root, content, copy="vault"):
    """Whether this copy is there, and is sound."""
    path = stored_at(root, content, copy)
    return path.is_file() and digest(path.read_bytes()) == path.parent.name + path.name


def stored_files(root, copy="vault"):
    """Every file that holds content of this kind of copy."""
    return sorted((root / _FOLDERS[copy]).glob("*/*"))


def damage_stored(root, content, how, copy="vault", *, at=0):
    """Damage one copy, and return the path that a finding about it would name.

    `how` is "lose", "flip" (the byte `at`), "cut" (to half), or the bytes to put in its place.
    An object is one file with its working names, so all but "lose" damage those too.
    """
    path = stored_at(root, content, copy)
    if how == "lose":
        path.unlink()
    elif how == "flip":
        overwrite(path, flipped(path.read_bytes(), at))
    elif how == "cut":
        overwrite(path, path.read_bytes()[: path.stat().st_size // 2])
    else:
        assert isinstance(how, bytes), f"{how!r} is no kind of damage"
        overwrite(path, how)
    return path.relative_to(root).as_posix()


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
