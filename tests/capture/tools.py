"""The neighbouring tools' ways of writing, and helpers to look at the result."""

import json
import os
import re
import subprocess
import sys

import pytest

from cas.capture import hook, stamps
from cas.model.records import Noted
from cas.store import history
from cas.tools.claude_code import Event

PROMPT, AGENT, FIX_PLAN = ".ralph/PROMPT.md", ".ralph/AGENT.md", ".ralph/fix_plan.md"
PLAN = "# Plan\n\n## Now\n- [ ] Parse flags\n- [ ] Print totals\n- [x] Set up\n\n## Optional\n"
LOOP = {
    ".ralphrc": 'OPTIONAL_SECTIONS="Optional,Some Day"\n',
    ".ralph/PROMPT.md": "Count words.\n",
    ".ralph/AGENT.md": "Run pytest.\n",
    ".ralph/fix_plan.md": PLAN,
    ".ralph/specs/flags.md": "-l counts lines\n",
    ".ralph/logs/metrics.jsonl": '{"loop":1}\n',
}
_PRELUDE = """
soon() { n=0; until eval "$1"; do n=$((n+1)); [ $n -lt 600 ] || exit 99; sleep 0.05; done; }
stored() { soon "decode_all | grep -qa '$1'"; }
export GIT_AUTHOR_NAME=Test GIT_AUTHOR_EMAIL=test@example.com
export GIT_COMMITTER_NAME=Test GIT_COMMITTER_EMAIL=test@example.com
set -e
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows open writers")


def working_files(root):
    """Bytes, inode and mode of each file that is not the store's."""
    return {
        name: (path.read_bytes(), path.stat().st_ino, path.stat().st_mode)
        for path in root.rglob("*")
        if path.is_file()
        and not (name := str(path.relative_to(root))).startswith((".ralph-cas/", ".git/"))
        and name != "asset-manifest.json"
    }


def generate(root, slot, content, *, overwrite=False, ext=".png"):
    """What `ralphy generate` does."""
    path = root / "assets/images" / f"{slot}{ext}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not overwrite:
        archive(path)
    path.write_bytes(content)
    listing = root / "asset-manifest.json"
    document = json.loads(listing.read_text()) if listing.exists() else {"slots": {}}
    document["slots"][slot] = {
        "kind": "image",
        "path": str(path),
        "model": "example/image",
        "generatedAt": "2026-07-01T10:00:00.000Z",
    }
    listing.write_text(json.dumps(document, indent=2))
    return path


def archive(path):
    pattern = re.escape(path.stem) + r"\.v(\d+)" + re.escape(path.suffix)
    numbers = [int(m[1]) for name in os.listdir(path.parent) if (m := re.fullmatch(pattern, name))]
    path.rename(path.with_suffix(f".v{max(numbers, default=0) + 1}{path.suffix}"))


def state(project):
    return history.load(str(project.root)).state


def takes(project, name):
    """The bytes of each version of a slot or tracked file, oldest first."""
    known = state(project)
    series = known.slots.get(name) or known.files.get(name)
    return [project.get(take.blake3) for take in series.versions] if series else []


def journal(project):
    return (project.root / ".ralph-cas/journal.jsonl").read_bytes()


def notes(project, subject):
    events = (e for _, commit in history.read_commits(str(project.root)) for e in commit.events)
    return [each.data for each in events if isinstance(each, Noted) and each.subject == subject]


def set_floor(project, megabytes):
    config = project.root / ".ralph-cas/config.toml"
    config.write_text(
        re.sub(r"min_free_mb = \d+", f"min_free_mb = {megabytes}", config.read_text())
    )


_DECODE_ALL = """
import sys
from cas.store.vault import Vault
vault = Vault.of(".")
for digest in vault.digests():
    sys.stdout.buffer.writelines(map(bytes, vault.chunks(digest)))
"""
_PRELUDE = f"decode_all() {{ {sys.executable} -P -c '{_DECODE_ALL}' 2>/dev/null; }}" + _PRELUDE


def run(project, script, *, guarded=False, code=0):
    done = project.run(["sh", "-c", _PRELUDE + script], guard=guarded)
    assert done.exit_code == code
    return done


def git(root, *arguments):
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_unchanged(root):
    """Whether a tool call's hook would find nothing to do."""
    return not hook.has_work(Event(None), stamps.compare(root))
