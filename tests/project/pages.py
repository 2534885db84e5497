"""The documents, and running what they show."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def examples(page):
    """Each script, and each command of a transcript with what it is shown to print."""
    text = (ROOT / page).read_text()
    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.M | re.S):
        if language == "sh":
            yield block, ""
        else:
            yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M)


def run(command, folder):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": _PATH}, capture_output=True, text=True
    )
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout
