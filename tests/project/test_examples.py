"""Every example in the manual is run, in order, in a project that has what its page assumes."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import cas
from tests.by_hand import write

from .pages import PAGES, ROOT, blocks, run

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
    "docs/reports.md": one_take,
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
    "outputs/pred.csv@best": "scene",
    "--at 2h": "--at 0s",
    "ralph-cas verify\nralph-cas repair": "! ralph-cas verify\nralph-cas repair",
}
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


@pytest.mark.parametrize("page", SETTINGS)
def test_the_examples_run_in_order(project, page, url):
    SETTINGS[page](project)
    scripts = [block for block in blocks(page, "sh") if "venv" not in block]
    assert scripts
    for script in scripts:
        for written, stand_in in STAND_INS.items():
            script = script.replace(written, stand_in)
        run(["bash", "-ec", script], project.root)
    # Only that page's programs are fragments.
    prelude = PRELUDE.format(url=url) if page == "docs/logs.md" else ""
    for program in blocks(page, "python"):
        run([sys.executable, "-c", prelude + program], project.root)

    inner = project.root / RALPHY_PROJECT
    assert (cas.Project(inner) if inner.exists() else project).verify().ok


def test_no_page_with_examples_is_left_out():
    pages = {str(p.relative_to(ROOT)) for p in PAGES if blocks(p, "(?:sh|python)")}
    assert pages - SETTINGS.keys() == {"SPEC.md", "docs/benchmarks.md"}
