"""Where things are in a project. Paths are strings, since pathlib costs more than a stat."""

import os

STORE = ".ralph-cas"
MANIFEST = "asset-manifest.json"
CONFIG = f"{STORE}/config.toml"
OBJECTS = f"{STORE}/objects"
VAULT = f"{STORE}/vault"
VAULT_OBJECTS = f"{VAULT}/objects"
LOCK = f"{VAULT}/lock"
CACHE = f"{STORE}/cache"
TMP = f"{STORE}/tmp"
FETCHED = f"{TMP}/fetched"
# In the order of writing.
JOURNALS = (f"{VAULT}/journal.jsonl", f"{STORE}/journal.jsonl")


def object_path(digest: str) -> str:
    return f"{OBJECTS}/{digest[:2]}/{digest[2:]}"


def vault_path(digest: str) -> str:
    return f"{VAULT_OBJECTS}/{digest[:2]}/{digest[2:]}"


def is_project(folder: str) -> bool:
    return os.path.isdir(f"{folder}/{STORE}") or os.path.isfile(f"{folder}/{MANIFEST}")
