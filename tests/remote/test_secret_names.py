"""No route takes a secret to a remote, unless the user named it."""

import pytest

from cas.model import operations
from cas.model.records import FileChanged
from cas.reconcile.outside_takes import version_of_file
from cas.reconcile.record import record_slots
from cas.reconcile.secrets import never_captured
from cas.reconcile.writer import transaction
from cas.store.handle import Store
from tests.by_hand import write

from .places import assert_sound, state_of
from .test_secrets_and_config import allow_secrets, leaks

NAMES = [
    *(".ralphrc", "#.ralphrc#", "e2b_api_key", "#.env#", ".#.env", "a.env~", "a.env.~2~"),
    *("a.key.bak", "A.PEM.orig", "a.key.bak.1", ".a.key.swp", ".id_rsa.swo", ".netrc.swp"),
    *(".npmrc.old", ".netrc copy", "secrets.json.save", ".claude/settings.local.json~"),
]


def secrets(folder):
    return {f"{folder}/{name}": f"{folder}/{name}-secret" for name in NAMES}


def push(project, folder):
    project.remote_add("origin", folder.url)
    return project.push()


@pytest.mark.parametrize("name", ["a.md~", "#plan.md#", "a.png.bak", ".a.md.swp", "key.1", "~"])
def test_an_editors_copy_of_another_file_is_no_secret(name):
    assert not never_captured(name)


def test_put_of_a_folder_leaves_them_out(project, tmp_path, folder):
    write(tmp_path, secrets("in") | {"in/a.png": "A"})

    assert [each.slot for each in project.put(tmp_path / "in")] == ["in/a"]
    push(project, folder)
    assert not leaks(folder)


@pytest.mark.parametrize("mark", ["assets/a.png", "logs/generations.jsonl"])
def test_adopt_and_catch_all_patterns_leave_them_out(project, folder, mark):
    write(project.root, secrets("assets") | secrets("notes") | {mark: ""})
    project.adopt()
    project.track("*")

    push(project, folder)
    assert not leaks(folder)
    assert not {*state_of(project).files, *state_of(project).slots} - {"a"}


def test_a_log_entry_does_not_bring_them_in(project, tmp_path, folder):
    write(tmp_path, secrets("in"))
    write(project.root, secrets("assets"))
    for number, name in enumerate(NAMES):
        for source in (tmp_path / "in" / name, project.root / "assets" / name):
            project.log("user-asset", entry := {"kind": "doc", "source": str(source)})
            project.log("user-asset", entry | {"dest": f"refs/{number}.txt"})

    push(project, folder)
    assert not leaks(folder)


@pytest.fixture
def recorded(project):
    """A store whose catch-all rule took such files in before they counted as secrets."""
    project.track("*")
    write(project.root, secrets("notes"))
    with transaction(Store(str(project.root), print), operations.SNAPSHOT) as txn:
        for path in secrets("notes"):
            txn.emit(FileChanged(path, version_of_file(txn, txn.survey.look(path), 1)))
    return project


def test_those_that_a_store_already_holds_stay_home_and_a_clone_passes(recorded, other, folder):
    assert push(recorded, folder).withheld == len(NAMES)
    assert not leaks(folder)

    assert sorted(other.clone(folder.url).withheld) == sorted(secrets("notes"))
    assert_sound(other)
    taken = other.snapshot()
    assert (taken.changes, taken.missing) == ([], [])


def test_naming_one_or_push_secrets_sends_it(recorded, other, folder):
    recorded.track("/notes/a.key.bak")
    push(recorded, folder)
    other.clone(folder.url)
    assert [path.name for path in (other.root / "notes").iterdir()] == ["a.key.bak"]

    allow_secrets(recorded)
    assert recorded.push().withheld == 0


def test_a_slot_that_nobody_named_stays_home_and_a_clone_passes(project, other, folder, source):
    write(project.root, {"assets/.ralphrc": "found-secret"})
    project.put(b"A", "a.png")
    with transaction(Store(str(project.root), print), operations.SNAPSHOT) as txn:
        record_slots(txn, [txn.survey.look("assets/.ralphrc")], {})
    project.put(source("a.key.bak", b"folder-secret"), "in/a.key")
    project.put(source("id_rsa", b"named too"))
    project.put(source(".ralphrc", b"named"), "rc")

    assert push(project, folder).withheld == 2
    assert not leaks(folder)
    assert sorted(other.clone(folder.url).withheld) == ["assets/.ralphrc", "assets/in/a.key.bak"]
    assert_sound(other)
    taken = other.snapshot()
    assert (taken.changes, taken.missing, other.repair().ok) == ([], [], True)
    assert [other.get("rc"), other.get("id_rsa")] == [b"named", b"named too"]

    allow_secrets(project)
    project.push()
    other.pull()
    assert (other.root / "assets/.ralphrc").read_text() == "found-secret"
    assert_sound(other)
