import pytest

from tests.by_hand import write

pytest.register_assert_rewrite("tests.capture.tools")

from .tools import LOOP, set_floor  # noqa: E402


@pytest.fixture
def loop(project, monkeypatch):
    """An adopted project of ralph-claude-code, which is also the current folder."""
    write(project.root, LOOP)
    project.adopt()
    set_floor(project, 0)
    project.snapshot()
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    return project
