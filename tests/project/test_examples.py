"""Every example in the manual is run, in order, in a project that has what its page assumes."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import cas
from cas.store import config
from tests.by_hand import write

from .pages import PAGES, ROOT, blocks, examples, run

RALPHY_PROJECT = "workspace/projects/tea-001"
LOOP = {".ralph/PROMPT.md": b"Work.", ".ralph/fix_plan.md": b"- [ ] one\n", ".ralphrc": b""}


def takes(project):
    write(project.root, {"take1.png": b"first", "take2.png": b"second"})


def damaged(project):
    project.put(b"take", "scene.png")
    (project.root / "assets/scene.png").unlink()


def logged(project):
    event = json.dumps({"insight": "Scale first", "source": "H1"}).encode()
    write(project.root, {"take.png": b"take", "event.json": event, ".ml-ralph/log.jsonl": b""})


def edited_loop(project):
    write(project.root, LOOP | {"BRIEF.md": b"Tea."})
    for number in range(3):
        write(project.root, {".ralph/fix_plan.md": b"- [ ] task %d\n" % number})
        project.adopt()


def files(contents):
    return lambda project: write(project.root, contents)


def one_take(project):
    project.put(b"take", "scene.png")


def kitchen(project):
    call = {"provider": "fal", "endpoint": "example/image-1", "kind": "image"}
    for thing in ("kettle", "teapot"):
        prompt = f"A red {thing} on the stove"
        project.put(prompt.encode(), "hall.png", log=call | {"input": {"prompt": prompt}})
    project.put(b"kettle", "kettle.png")
    project.log("user-prompt", {"text": "make the kettle smaller"})


def leaked(project):
    write(project.root, {"key.txt": b"made-up-key"})
    project.put(b"take", "scene.png", note="made with made-up-key")
    project.remote_add("backup", project.root.parent / "disk")


def drafts(project):
    takes(project)
    project.put(b"draft", "drafts/first.png")
    write(project.root, {"checkpoints/last.pt": b"weights"})
    project.track("checkpoints/")


SETTINGS = {
    "README.md": takes,
    "docs/commands.md": drafts,
    "docs/recovery.md": damaged,
    "docs/logs.md": logged,
    "docs/capture.md": edited_loop,
    "docs/private.md": files({".env": b"TOKEN=made-up"}),
    "docs/config.md": files({"BRIEF.md": b"Tea."}),
    "docs/python.md": files({"notes.txt": b"Tea."}),
    "docs/hooks.md": one_take,
    "docs/redact.md": leaked,
    "docs/reports.md": kitchen,
    "docs/remotes.md": one_take,
    "docs/ralphy.md": files({f"{RALPHY_PROJECT}/assets/scene.png": b"take"}),
    "docs/ml-ralph.md": files({".ml-ralph/RALPH.md": b"Learn."}),
    "docs/ralph-claude-code.md": files(LOOP),
}
# What cannot be run as it is written.
STAND_INS = {
    "/mnt/disk": "../disk",
    "-- ./agent.sh": "-- rm take2.png",
    "-- ralph": "-- true",
    "-- ml-ralph": "-- true",
    "-- python train.py": "-- true",
    "data/labels.csv": "BRIEF.md",
    "outputs/pred.csv@best": "hall",
    "ralph-cas repair --accept": "sed -i.old 1d logs/generations.jsonl; ralph-cas repair --accept",
    "ralph-cas pull --join": """(
        echo ours | ralph-cas put - --slot scene
        cd ../film && echo theirs | ralph-cas put - --slot scene && ralph-cas push
    ) > /dev/null; ralph-cas pull --join""",
    "--at 2h": "--at 0s",
    "ralph-cas verify\nralph-cas repair": "! ralph-cas verify\nralph-cas repair",
}
# Its transcripts are of a lost folder and of damaged journals, which other tests bring about.
ONLY_ILLUSTRATED = "docs/recovery.md"
PRELUDE = """
import cas, httpx, types
project, prompt, url = cas.open("."), "a pier", {url!r}
paint = lambda prompt: types.SimpleNamespace(id="1", content=b"painted")
"""


class _Service(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), _Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def without_sizes_and_hashes(text):
    return re.sub(r"[\d.]+ [kM]?B\b|\b[0-9a-f]{12}\b|(?<=^size: ).*", "", text, flags=re.M)


@pytest.mark.parametrize("page", SETTINGS)
def test_the_examples_run_in_order(project, page, url):
    SETTINGS[page](project)
    for script, shown in examples(page):
        if "venv" in script or (shown and page == ONLY_ILLUSTRATED):
            continue
        for written, stand_in in STAND_INS.items():
            script = script.replace(written, stand_in)
        if shown:
            printed = run(["bash", "-c", f"exec 2>&1; {script}; true"], project.root)
            assert without_sizes_and_hashes(printed) == without_sizes_and_hashes(shown)
        else:
            run(["bash", "-ec", script], project.root)
    # Only that page's programs are fragments.
    prelude = PRELUDE.format(url=url) if page == "docs/logs.md" else ""
    for program in blocks(page, "python"):
        run([sys.executable, "-c", prelude + program], project.root)

    inner = project.root / RALPHY_PROJECT
    assert (cas.Project(inner) if inner.exists() else project).verify().ok


def test_no_page_with_examples_is_left_out():
    pages = {str(p.relative_to(ROOT)) for p in PAGES if blocks(p, "(?:sh|console|python)")}
    assert pages - SETTINGS.keys() == {"SPEC.md", "docs/benchmarks.md"}


def test_every_config_shown_is_valid():
    shown = [block for page in PAGES for block in blocks(page, "toml")]
    assert shown and all(config.parse(block.encode()).rule for block in shown)
