"""Checking a copy that has no store, such as a git clone, against its manifest's hashes."""

from ..model.state import Log, State
from ..store import files
from ..store.handle import Progress
from ..store.layout import MANIFEST
from ..store.survey import Survey
from ..tools.formats.listings import inside, read_entry
from .findings import Checked, Fault, Finding
from .manifest_file import ManifestFile, table
from .seals import is_intact
from .verify import Inspection

_FIX = "get the file again from where this copy came from"


def verify_manifest(root: str, progress: Progress | None = None) -> Inspection:
    manifest = ManifestFile(root, State())
    document = table(manifest.document)
    findings = []
    wanted: dict[str, str] = {}
    for name, raw in table(document.get("slots")).items():
        entry = read_entry(raw)
        rows = [row for row in entry.versions if row.blake3 and not row.purged] if entry else []
        if entry is None or not rows:
            kind = "manifest" if entry is None else "untracked"
            findings.append(Finding(kind, MANIFEST, f"has no readable hashes for {name}", None))
            continue
        current = next((row for row in rows if row.version == entry.promoted), rows[-1])
        for text, row in [*((row.file, row) for row in rows), (entry.current, current)]:
            if path := inside(root, text):
                wanted[path] = row.blake3 or ""
            elif text:
                findings.append(Finding("manifest", MANIFEST, f"{text} leaves the project", None))
    if not (wanted or manifest.own_head):
        detail = "holds no hashes to check against" if manifest.status else "is missing"
        findings = [Finding("manifest", MANIFEST, detail, "ralph-cas adopt")]
    found = Survey(root).look_at_all(wanted, progress)
    for path, digest in wanted.items():
        if path not in found:
            findings.append(Finding("missing", path, "the manifest lists it", _FIX))
        elif found[path].digest != digest:
            findings.append(Finding("edited", path, "does not match the manifest's hash", _FIX))
    sizes = [seen.status.st_size for seen in found.values()]
    for text, seal in table(table(document.get("cas")).get("logs")).items():
        path, length = inside(root, text), table(seal).get("length")
        if path is None or not isinstance(length, int):
            findings.append(
                Finding("manifest", MANIFEST, f"its seal of {text} is unreadable", None)
            )
            continue
        status = files.status_of(f"{root}/{path}")
        sizes.append(length)
        if not is_intact(f"{root}/{path}", status, Log(length, seal.get("chain"))):
            short = status is not None and status.st_size < length
            kind = "log-truncated" if short else "log-edited" if status else "missing"
            findings.append(Finding(kind, path, "does not match the manifest's seal", _FIX))
    return Inspection(manifest.head, Checked(len(sizes), sum(sizes)), list(map(Fault, findings)))
