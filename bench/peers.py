"""How each tool starts a store, adds the folder assets/ and checks what it holds."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .measure import CHOSEN, RALPH_CAS, timed

# DVC and Oxen bring many packages, so they may live in an environment of their own.
PYTHON = os.environ.get("BENCH_PEERS_PYTHON", sys.executable)


@dataclass
class Tool:
    name: str
    start: str
    add: str
    check: str | None  # None where the tool has no command that reads all of its content.
    present: bool = True
    put: str | None = None  # Where the tool copies a folder in by itself.

    def prepare(self, folder):
        """Returns the environment, which gives the tool a home of its own."""
        home = folder / "home"
        (folder / "work/assets").mkdir(parents=True)
        home.mkdir()
        env = {
            "HOME": str(home),
            "XDG_CONFIG_HOME": str(home / ".config"),
            "XDG_CACHE_HOME": str(home / ".cache"),
            # The shelter is there, and must go with the store for its disk to be freed.
            "XDG_DATA_HOME": str(home / ".local/share"),
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(home / "dvc"),
            "RESTIC_REPOSITORY": str(folder / "restic"),
            "RESTIC_PASSWORD": "bench",
            "RESTIC_COMPRESSION": "off",  # Random data does not compress.
        }
        timed(self.start, folder / "work", env)
        return env


def _python(code):
    return f"{shlex.quote(PYTHON)} -c {shlex.quote(code)}"


def _has_module(name):
    code = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({name!r}))"
    return subprocess.run([PYTHON, "-c", code]).returncode == 0


_OURS = shlex.quote(RALPH_CAS)
_DVC = f"{shlex.quote(PYTHON)} -m dvc"
OURS = Tool("ralph-cas", f"{_OURS} adopt", f"{_OURS} adopt", f"{_OURS} verify", put=f"{_OURS} put")
_BARE = shlex.join([sys.executable, str(Path(__file__).with_name("bare.py"))])
BARE = Tool("bare Python", "true", f"{_BARE} adopt", f"{_BARE} verify", put=f"{_BARE} put")
FLOOR = Tool(
    "cp, b3sum",
    "true",
    "cp -r assets ../copy",
    "find assets ../copy -type f -print0 | xargs -0 b3sum",
    bool(shutil.which("b3sum")),
)


def peers():
    tools = [
        Tool(
            "git-lfs",
            "git init -q && git config user.name bench && git config user.email bench@example.com"
            " && git config gc.auto 0 && git lfs install && git lfs track 'assets/**'",
            "git add -A && git commit -qm add",
            "git lfs fsck --objects",
            bool(shutil.which("git-lfs")),
        ),
        Tool(
            "restic",
            "restic init",
            "restic backup -q --no-scan assets",
            "restic check -q --read-data",
            bool(shutil.which("restic")),
        ),
        Tool(
            "DVC",
            f"{_DVC} init -q --no-scm && {_DVC} config core.check_update false",
            f"{_DVC} add -q assets",
            None,
            _has_module("dvc"),
        ),
        Tool(
            "Oxen",
            _python(
                "import oxen; from oxen.user import config_user;"
                "config_user('bench', 'bench@example.com'); oxen.Repo('.').init()"
            ),
            _python("import oxen; r = oxen.Repo('.'); r.add('assets'); r.commit('add')"),
            None,
            _has_module("oxen"),
        ),
    ]
    tools = [tool for tool in tools if CHOSEN.has_peer(tool.name)]
    for tool in tools:
        if not tool.present:
            print(f"{tool.name} is not installed, and is left out", file=sys.stderr)
    return [tool for tool in tools if tool.present]
