"""Imports are most of the hook's time, so each new one is a decision."""

import json
import subprocess
import sys
import time

import pytest

from tests.by_hand import write

HOOK = "from ralph_cas_cli.main import main; main()"
EVENT = {"hook_event_name": "PostToolUse", "tool_name": "Edit", "tool_input": {"file_path": "a.py"}}
IDLE_LIBRARIES = (
    "__future__, _json, collections.abc, contextlib, errno, fcntl, functools, gc, select, zlib"
)
WORKING_LIBRARIES = (
    f"{IDLE_LIBRARIES}, bisect, blake3, dataclasses, decimal, fnmatch, heapq, json, msgspec, "
    "shlex, signal, struct, threading, typing, unicodedata, "
    + ("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
)


def loaded_by(program, folder):
    command = [sys.executable, "-P", "-X", "importtime", "-c", program, "hook"]
    done = subprocess.run(
        command, cwd=folder, input=json.dumps(EVENT), capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def hook_imports(project, libraries):
    """Our own modules that the hook loads, and the others that these libraries do not."""
    loaded = loaded_by(HOOK, project.root) - loaded_by(f"import {libraries}", project.root)
    ours = {name for name in loaded if name.partition(".")[0] in ("cas", "ralph_cas_cli")}
    return ours, {name for name in loaded - ours if not name.startswith("encodings.")}


@pytest.fixture
def edited(project):
    write(project.root, {"a.py": "first"})
    project.adopt()
    loaded_by(HOOK, project.root)
    write(project.root, {"a.py": "second"})
    time.sleep(0.05)
    return project


def test_after_an_edit_it_loads_only_what_recording_needs(edited):
    ours, others = hook_imports(edited, WORKING_LIBRARIES)

    assert edited.get("a.py@v2") == b"second"
    assert others == set()
    assert not {"cas.project", "cas.slots", "cas.remote", "cas.report"} & ours
    assert len(ours) <= 140


def test_with_nothing_changed_it_loads_almost_nothing(edited):
    loaded_by(HOOK, edited.root)

    ours, others = hook_imports(edited, IDLE_LIBRARIES)

    assert others == set()
    assert "cas.capture.stamps" in ours
    assert len(ours) <= 24
