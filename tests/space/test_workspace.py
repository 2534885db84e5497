import json
import shutil

import pytest

import cas
from tests.conftest import run_cli

CALL = {"provider": "fal", "endpoint": "e", "kind": "image", "input": {}, "status": "ok"}


@pytest.fixture
def workspace(tmp_path):
    for name, cost in (("a", 0.1), ("b", 0.2), ("c", 1)):
        (root := tmp_path / "workspace/projects" / name).mkdir(parents=True)
        cas.Project(root).put(name.encode(), "cover.png", log=CALL | {"cost_usd": cost})
    shutil.rmtree(tmp_path / "workspace/projects/a/.ralph-cas")
    return tmp_path


def run_all(folder, command, code):
    report = json.loads(run_cli(folder, command, "--all", "--json", code=code).stdout)
    return {row["project"][-1]: row for row in report["projects"]}, report["total"]


def test_a_broken_project_hides_no_others(workspace):
    (workspace / "workspace/projects/c/assets/new.png").write_bytes(b"new")

    verdicts, total = run_all(workspace, "verify", 1)
    assert [row["result"]["ok"] for row in verdicts.values()] == [False, True, True]
    assert total["problems"] == 1

    snapshots, total = run_all(workspace, "snapshot", 1)
    assert "brings it back from its shelter" in snapshots["a"]["error"]
    assert total["changes"] == 1

    uses, total = run_all(workspace, "du", 1)
    assert total["total_bytes"] == sum(uses[name]["result"]["total_bytes"] for name in "bc")


def test_costs_add_up_exactly(workspace):
    assert run_all(workspace, "cost", 0)[1]["total_usd"] == 1.3
    assert run_cli(workspace, "cost", "--all").stdout.splitlines()[-1].split()[:2] == [
        "total",
        "1.30",
    ]


def test_a_project_is_found_by_its_ralphy_id(workspace):
    assert run_cli(workspace, "-C", "b", "get", "cover").stdout == "b"
    assert "neither a folder" in run_cli(workspace, "ls", "-C", "d", code=1).stderr
