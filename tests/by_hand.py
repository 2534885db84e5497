"""What a user does without the store: write and hash files, run git, and wait."""

import json
import os
import subprocess
import time

from blake3 import blake3


def digest(content):
    return blake3(content).hexdigest()


def write(root, contents):
    for name, content in contents.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def manifest(project):
    return json.loads((project.root / "asset-manifest.json").read_text())


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, *arguments]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(command, cwd=root, env=env, check=True, capture_output=True).stdout


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
