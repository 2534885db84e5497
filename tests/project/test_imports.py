import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [
    {"model"},
    {"tools", "encoding"},
    {"store"},
    {"reconcile"},
    {"slots", "logs"},
    {"capture", "remote"},
    {"steps"},
    {"report"},
    {"results"},
    {"project"},
    {"workspace", "httpx", "__init__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SLOW = {"pydantic", "rich", "jinja2", "tomlkit", "pathspec", "watchfiles", "obstore", "httpx"}


def imports(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in ROOT.glob("cas/**/*.py"):
        layer = path.relative_to(ROOT / "cas").parts[0].removesuffix(".py")
        for name in imports(path):
            top, _, rest = name.partition(".")
            ours = top == "cas" and RANK.get(rest.partition(".")[0], len(LAYERS)) > RANK[layer]
            if ours or top in ("cli", "ralph_cas_cli", "typer"):
                upward.append((path.name, name))
    assert upward == []


def test_the_model_does_no_io():
    used = {name.partition(".")[0] for p in ROOT.glob("cas/model/*.py") for name in imports(p)}
    assert "msgspec" in used
    assert not used & {"os", "pathlib", "shutil", "subprocess", "socket", "fcntl", "tempfile"}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], SLOW | {"msgspec", "filelock"}),
        (["put", "-", "--slot", "scene"], SLOW),
        (["promote", "scene", "v1"], SLOW),
        (["snapshot"], SLOW),
        (["ls"], SLOW | {"filelock"}),
        (["get", "scene"], SLOW | {"filelock"}),
        (["verify"], SLOW | {"filelock"}),
    ],
)
def test_a_command_loads_nothing_slow_that_it_does_not_use(project, arguments, unwanted):
    project.put(b"take", "scene.png")
    command = [sys.executable, "-X", "importtime", "-m", "ralph_cas_cli", *arguments]
    done = subprocess.run(command, cwd=project.root, input="", capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in loaded
    assert not loaded & {*unwanted, "cas.results"}
