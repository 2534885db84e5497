"""Which names are secrets, and which others no broad pattern or log entry ever captures."""

import re
from functools import lru_cache

from ..model.regex import lazy_regex
from ..store.layout import MANIFEST, STORE
from ..tools import all_tools

_TOOL_PREFIXES = [prefix for tool in all_tools() for prefix in tool.secret_prefixes]
# By name, the folder in which a tool's file is a secret, or "" if it is one in any folder.
_TOOL_FILES = {
    name: folder
    for tool in all_tools()
    for folder, _, name in (path.rpartition("/") for path in tool.secret_files)
}
_ANY_FOLDER = "/"
_PREFIXES = (".env", "credentials", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", *_TOOL_PREFIXES)
_SUFFIXES = (
    *(".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx"),
    *("secrets.json", "secrets.yaml", "secrets.yml", "secrets.toml", ".tfvars", ".tfstate"),
)
_LOGINS = frozenset(
    {".netrc", "_netrc", ".npmrc", ".pypirc", ".git-credentials", ".pgpass", ".my.cnf"}
    | {".htpasswd", ".s3cfg", ".boto", ".dockercfg", ".vault-token"}
)
_KEY_FOLDERS = frozenset({".ssh", ".aws", ".azure", ".gnupg", ".kube"})

CACHES = frozenset({"node_modules", ".venv", "venv", "__pycache__", ".cache"})
# No pattern overrides these.
_FORBIDDEN = frozenset({".git", STORE})
_NOT_CONTENT = _FORBIDDEN | {".ds_store"}

# What editors, file managers, patch and people add to the name of a copy.
_COPY_ENDING = lazy_regex(
    r"(?:[#~]|\.~\d+~|[._-](?:bak|backup|bk|bkp|old|orig|save|rej|copy|tmp)|\.(?:kate-)?sw[a-p]"
    r"|\.un~|[._ -]?\d+| copy| \(\d+\)|___jb_(?:tmp|old)___)\Z"
)
# Every secret's name, and so every copy's, has one of these in it. Most names have none.
_MAY_BE_SECRET = re.compile(
    "|".join(map(re.escape, (*_PREFIXES, *_SUFFIXES, *_LOGINS, *_KEY_FOLDERS, *_TOOL_FILES)))
).search


def never_captured(path: str) -> bool:
    """Whether this file is a secret, a cache, the store's own, or outside the project."""
    names = path.split("/")
    if not names[0] or ".." in names:
        return True
    parents = ["", *names]
    return any(
        guards(name, parents[place], is_folder=place < len(names) - 1)
        for place, name in enumerate(names)
    )


def guards(name: str, parent: str, *, is_folder: bool) -> list[str]:
    """The items in this module's lists that keep a name from being captured.

    `parent` is the name's folder, or "" for the root.
    """
    name = name.lower()
    if name in _NOT_CONTENT or (is_folder and name in CACHES) or (name == MANIFEST and not parent):
        return [name]
    found = _secret_entries(name, parent, is_folder)
    return [*found, ".tmp"] if name.endswith(".tmp") else found


def is_only_secret(path: str, *, is_folder: bool = False) -> bool:
    """Whether a secret's name is all that guards this path, so that it may be kept privately."""
    names = path.lower().split("/")
    if not (names[0] and secret_entries(f"{path}/-" if is_folder else path)) or ".." in names:
        return False
    return _NOT_CONTENT.isdisjoint(names) and CACHES.isdisjoint(names if is_folder else names[:-1])


def guards_lifted(pattern: str) -> list[str]:
    """The listed items that a pattern spells out, and that it may therefore capture."""
    return [
        guard
        for name in pattern.rstrip().replace("\\", "").split("/")
        for guard in guards(name, _ANY_FOLDER, is_folder=True)
        if guard not in _FORBIDDEN
    ]


def secret_entries(path: str) -> list[str]:
    """The entries that make this path a secret, or an editor's copy of one. Empty for any other."""
    if not _MAY_BE_SECRET(path := path.lower()):
        return []
    names = path.split("/")
    parents = ["", *names]
    return [
        entry
        for place, name in enumerate(names)
        for entry in _secret_entries(name, parents[place], place < len(names) - 1)
    ]


def is_stray_secret(path: str) -> bool:
    """Whether it is a tool's key file or a copy of a secret.

    Version 0.1.0 took these for ordinary files, so a store may hold some that nobody named.
    """
    parent, _, name = path.lower().rpartition("/")
    plain = _listed_as(name, parent, is_folder=False)
    return any(each in _TOOL_PREFIXES or not plain for each in _secret_entries(name, parent, False))


def _secret_entries(name: str, parent: str, is_folder: bool) -> list[str]:
    if not _MAY_BE_SECRET(name):
        return []
    return list(_entries_of_copies(name, parent, is_folder))


@lru_cache(maxsize=1024)  # A snapshot asks about each private file seven times.
def _entries_of_copies(name: str, parent: str, is_folder: bool) -> list[str]:
    return sorted({e for each in _originals(name) for e in _listed_as(each, parent, is_folder)})


def _originals(name: str) -> list[str]:
    """The name, and each name of which it could be a copy."""
    names = [name]
    while (shorter := _COPY_ENDING.sub("", names[-1])) != names[-1]:
        names.append(shorter)
    # Emacs puts # or .# in front, Vim a dot, and office programs ~$.
    starts = (".#", "#", "~$", *(["."] if names[1:] else []))
    return names + [each.removeprefix(start) for each in names for start in starts]


def _listed_as(name: str, parent: str, is_folder: bool) -> list[str]:
    if (
        name in _LOGINS
        or (is_folder and name in _KEY_FOLDERS)
        or _TOOL_FILES.get(name) in ("", parent.lower().rpartition("/")[2])
        or (name in _TOOL_FILES and parent == _ANY_FOLDER)
    ):
        return [name]
    return [*filter(name.startswith, _PREFIXES), *filter(name.endswith, _SUFFIXES)]
