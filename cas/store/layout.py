"""Where things are in a project. Paths are strings, since pathlib costs more than a stat."""

import os

# The names that messages and findings use, from the project's root.
STORE = ".ralph-cas"
MANIFEST = "asset-manifest.json"
CONFIG = f"{STORE}/config.toml"
JOURNAL = f"{STORE}/journal.jsonl"


class Layout:
    """The absolute path of each part of one project's store."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.manifest = f"{root}/{MANIFEST}"
        self.config = f"{root}/{CONFIG}"
        self.store = f"{root}/{STORE}"
        self.objects = f"{self.store}/objects"
        self.cache = f"{self.store}/cache"
        self.tmp = f"{self.store}/tmp"
        self.fetched = f"{self.tmp}/fetched"  # What a pull has downloaded so far.
        self.vault = f"{self.store}/vault"
        self.lock = f"{self.vault}/lock"
        # In the order of writing.
        self.journals = (f"{self.vault}/journal.jsonl", f"{root}/{JOURNAL}")

    def path(self, relative: str) -> str:
        return f"{self.root}/{relative}"

    def relative(self, path: str) -> str:
        return path[len(self.root) + 1 :]


def object_path(digest: str) -> str:
    """From the project's root, the file to which a slot's names with this content are linked."""
    return f"{STORE}/objects/{digest[:2]}/{digest[2:]}"


def is_project(folder: str) -> bool:
    return os.path.isdir(f"{folder}/{STORE}") or os.path.isfile(f"{folder}/{MANIFEST}")
