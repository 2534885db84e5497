"""Names that are never captured by a broad pattern, or because a log entry mentions them."""

from ..store.layout import MANIFEST, STORE

_PREFIXES = (".env", "credentials", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_SUFFIXES = (
    *(".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx"),
    *("secrets.json", "secrets.yaml", "secrets.yml", "secrets.toml", ".tfvars", ".tfstate", ".tmp"),
)
_LOGINS = (
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".git-credentials", ".pgpass", ".my.cnf"),
    *(".htpasswd", ".s3cfg", ".boto", ".dockercfg", ".vault-token", ".mcp.json"),
)
_KEY_FOLDERS = (".ssh", ".aws", ".azure", ".gnupg", ".kube")
_FOLDERS = frozenset({"node_modules", ".venv", "venv", "__pycache__", ".cache", *_KEY_FOLDERS})
_CLAUDE_SETTINGS = "settings.local.json"
# No pattern overrides these.
_FORBIDDEN = frozenset({".git", STORE})
_NAMES = frozenset({".ds_store", *_LOGINS, *_FORBIDDEN})
_ANY_NAME = _NAMES | _FOLDERS | {_CLAUDE_SETTINGS, MANIFEST}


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
    """The entries of the list that a name falls under. `parent` is its folder, "" for the root."""
    name = name.lower()
    if not (name in _ANY_NAME or name.startswith(_PREFIXES) or name.endswith(_SUFFIXES)):
        return []
    if (
        name in _NAMES
        or (is_folder and name in _FOLDERS)
        or (name == MANIFEST and not parent)
        or (name == _CLAUDE_SETTINGS and parent.lower().rpartition("/")[2] == ".claude")
    ):
        return [name]
    return sorted({*filter(name.startswith, _PREFIXES), *filter(name.endswith, _SUFFIXES)})


def guards_lifted(pattern: str) -> list[str]:
    """The entries that a pattern's own text names, once for each part that names them."""
    return [
        guard
        for name in pattern.rstrip().split("/")
        for guard in guards(name, ".claude", is_folder=True)
        if guard not in _FORBIDDEN
    ]
