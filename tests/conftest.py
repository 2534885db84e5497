import os
import shutil
import signal
import site
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import cas
from cas.store import disk

# Tests of several folders use these, so no one folder's conftest is sure to come first.
pytest.register_assert_rewrite("tests.remote.places", "tests.store.looking")

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
NO_SAMPLES = "the sample projects are not in ../shared/samples"
CANNOT_BE_INSTALLED = (
    NO_SAMPLES,
    "FUSE cannot be used here",
    "there is no second file system",
    "does not have the release",
)
COMMAND = [sys.executable, "-m", "ralph_cas_cli"]


def run_cli(folder, *arguments, input=None, code=0, env=None, text=True):
    """Run the installed command in `folder`, and check its exit code unless `code` is None."""
    done = subprocess.run(
        [*COMMAND, *map(os.fspath, arguments)],
        cwd=folder,
        input=input if input is not None else ("" if text else b""),
        capture_output=True,
        text=text,
        env={**os.environ, **(env or {})},
        timeout=120,
    )
    assert "Traceback" not in str(done.stderr), done.stderr
    assert code is None or done.returncode == code, (done.stdout, done.stderr)
    return done


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def pytest_configure():
    """A run in the background of a script ignores Ctrl-C, and its children would inherit that."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _new_home(tmp_path_factory):
    home = tmp_path_factory.mktemp(f"home-{os.urandom(6).hex()}", numbered=False)
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    # A patch of its own, so that a test's `monkeypatch.undo()` does not bring the user's back.
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "XDG_", "RALPH_CAS_HOME", "RALPH_CAS_RUN", "CLAUDE_")):
                patch.delenv(name)
        patch.setenv("PYTHONUSERBASE", site.getuserbase())  # Keeps `pip install --user` working.
        patch.setenv("HOME", str(home))
        patch.setenv("XDG_DATA_HOME", str(home / ".local/share"))
        patch.setenv("RALPH_CAS_VOLUME", str(home))  # Never the top of a real file system.
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield home


@pytest.fixture(scope="session", autouse=True)
def home_of_shared_fixtures(tmp_path_factory):
    """Fixtures that outlive a test are made before that test has its home."""
    with _new_home(tmp_path_factory):
        yield


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory):
    """Each test, and each process that it starts, has its own home, data folder and git user."""
    with _new_home(tmp_path_factory) as folder:
        yield folder


@pytest.fixture
def no_syncs(monkeypatch):
    """Where no power is lost, syncs would only cost time."""
    monkeypatch.setattr(disk, "sync", lambda path: None)
    monkeypatch.setattr(disk, "sync_file_system", lambda path: None)


@pytest.fixture
def no_shelter(monkeypatch):
    """For tests of what is left when the vault has lost something, and nothing else has it."""
    for name in ("RALPH_CAS_HOME", "RALPH_CAS_VOLUME"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture
def no_reflinks(monkeypatch):
    """For tests that interfere with the writes of a copy, of which a reflink makes none."""
    monkeypatch.setattr(disk, "clone", lambda source, target: False)


@pytest.fixture
def warned():
    return []


@pytest.fixture
def project(tmp_path, warned):
    (tmp_path / "project").mkdir()
    return cas.Project(tmp_path / "project", warn=warned.append)


@pytest.fixture
def cli(project):
    return lambda *arguments, **options: run_cli(project.root, *arguments, **options)


@pytest.fixture
def source(tmp_path):
    """Make a file outside the project."""

    def make(name, content):
        path = tmp_path / "sources" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return make


@pytest.fixture
def sample(tmp_path):
    """A writable copy of one of the public sample projects."""

    def copy(name):
        if not SAMPLES.is_dir():
            pytest.skip(NO_SAMPLES)
        target = tmp_path / name
        shutil.copytree(SAMPLES / name, target, copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(target):
            os.chmod(folder, 0o755)
        return target

    return copy


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that tests need, so a test skips there only for what it cannot."""
    report = yield
    is_excused = any(cause in str(report.longrepr) for cause in CANNOT_BE_INSTALLED)
    if report.skipped and os.environ.get("CI") and not is_excused:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
