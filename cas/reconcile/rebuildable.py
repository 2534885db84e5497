"""Telling what a tool can make again: dependencies, caches, compiler output and audit pages.

A folder that may hold results, such as out/, data/ or runs/, is never one of them.
"""

from collections.abc import Collection

from ..model.regex import lazy_regex
from ..store import files

# Besides those in `secrets.CACHES`, which no broad pattern captures in any store.
_NAMES = frozenset(
    {".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".nox", ".eggs", "__pypackages__"}
    | {"site-packages", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit"}
    | {".turbo", ".parcel-cache", ".dart_tool", ".zig-cache", ".stack-work"}
)
# These are output only beside one of the files that build them, and only if git ignores them.
_BUILT_BY = {
    "target": {"Cargo.toml", "pom.xml", "build.sbt"},
    "dist": {"package.json", "pyproject.toml", "setup.py"},
    "build": {"build.gradle", "build.gradle.kts", "pubspec.yaml"},
    ".gradle": {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"},
    ".build": {"Package.swift"},
    "_build": {"mix.exs", "dune-project"},
    "deps": {"mix.exs"},
    "vendor": {"composer.json"},
    "Pods": {"Podfile"},
}
# An environment may be made in a folder that has other files too, and that folder is kept.
_PART_OF_AN_ENVIRONMENT = lazy_regex(
    r"pyvenv\.cfg|conda-meta|s?bin|lib(64|exec)?|Lib|[Ii]nclude|Scripts|share|etc|man|ssl|var"
    r"|compiler_compat|.*-linux-gnu|CACHEDIR\.TAG|\.gitignore|\.lock|\.DS_Store"
)
CACHE_TAG = "CACHEDIR.TAG"
_CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
AUDIT_SIGNATURE = b"<!doctype html><!-- ralph-cas audit -->"


def is_rebuildable(location: str, names: Collection[str]) -> bool:
    """Whether its own name, or the `names` in it, give a folder away."""
    name = location.rpartition("/")[2]
    if name in _NAMES or name.endswith(".egg-info"):
        return True
    if "pyvenv.cfg" in names or "conda-meta" in names:
        return all(map(_PART_OF_AN_ENVIRONMENT.fullmatch, names))
    tag = f"{location}/{CACHE_TAG}"
    if CACHE_TAG in names and files.is_file(files.status_of(tag)):
        return files.read_at(tag, 0, len(_CACHE_SIGNATURE)) == _CACHE_SIGNATURE
    return False


def is_output_if_ignored(name: str, beside: Collection[str]) -> bool:
    return any(each in beside for each in _BUILT_BY.get(name, ()))


def is_audit_page(location: str) -> bool:
    """Whether `audit` wrote this regular file."""
    return files.read_at(location, 0, len(AUDIT_SIGNATURE)) == AUDIT_SIGNATURE
