import shutil

import pytest

import cas
from cas.capture.guard import Guard
from cas.store.handle import Store
from cas.store.layout import CONFIG

from .places import assert_sound, put, save, state_of

KEYS = [b"API_KEY=first-secret\n", b"API_KEY=second-secret\n", b"API_KEY=rescued-secret\n"]


def leaks(place):
    return any(b"-secret" in place.read(k) for f in ("packs", "history") for k in place.keys(f))


def allow_secrets(project):
    text = (project.root / CONFIG).read_text()
    save(project, CONFIG, text.replace("push_secrets = false", "push_secrets = true").encode())


@pytest.fixture
def owner(project, folder):
    save(project, ".ralph/PROMPT.md", b"prompt")
    save(project, ".ralphrc", KEYS[0])
    project.adopt()
    project.remote_add("origin", folder.url)
    save(project, ".ralphrc", KEYS[1])
    project.snapshot()
    assert project.push().withheld == 2
    return project


def test_a_clone_works_without_ralphrc_and_its_owner_keeps_it(owner, other, folder):
    assert not leaks(folder)
    cloned = other.clone(folder.url)
    assert (cloned.withheld, cloned.head) == ([".ralphrc"], state_of(owner).summary.head)
    assert_sound(other)
    taken = other.snapshot()
    assert (taken.changes, taken.missing) == ([], [])

    put(other, "s", b"work")
    other.push()
    owner.pull()
    assert_sound(owner)
    assert [owner.get(f".ralphrc@v{number}") for number in (1, 2)] == KEYS[:2]


def test_a_colleagues_ralphrc_does_not_replace_the_owners(owner, other, folder):
    other.clone(folder.url)
    save(other, ".ralphrc", KEYS[2])
    other.snapshot()
    other.push()
    assert owner.pull().withheld == [".ralphrc"]
    assert (owner.root / ".ralphrc").read_bytes() == KEYS[1]
    assert owner.verify().ok
    assert not leaks(folder)


def test_with_push_secrets_it_arrives_and_a_rescued_copy_stays_home(owner, other, folder):
    other.clone(folder.url)
    save(other, ".ralphrc", KEYS[2])
    allow_secrets(owner)
    assert owner.push().objects == 2
    assert leaks(folder)
    pulled = other.pull()
    assert (other.root / ".ralphrc").read_bytes() == KEYS[1]
    assert [other.get(each.blake3) for each in pulled.rescued] == [KEYS[2]]
    assert any("push_secrets on" in note for note in pulled.notes)

    assert other.push().objects == 0
    other.remote_trust()
    assert other.push(check=True).objects == 1


def test_the_working_ralphrc_serves_when_the_store_was_deleted(owner, folder):
    shutil.rmtree(owner.root / ".ralph-cas")
    assert owner.pull(folder.url).withheld == []
    assert owner.get(".ralphrc") == KEYS[1]
    assert_sound(owner)


def test_a_pulled_config_does_not_choose_where_bytes_go(pair, folder, tmp_path):
    ours, theirs = pair
    theirs.remote_rm("origin")
    theirs.remote_add("origin", tmp_path / "moved", auto=True)
    theirs.remote_add("extra", tmp_path / "extra", auto=True)
    theirs.push(folder.url)
    assert len(ours.pull().notes) == 2
    assert [(r.name, r.url, r.auto) for r in ours.remotes() if r.in_use] == [
        ("origin", folder.url, False)
    ]
    with pytest.raises(cas.NotFound, match="remote trust"):
        ours.push("extra")
    ours.remote_trust()
    assert [(r.auto, r.in_use) for r in ours.remotes()] == [(True, True)] * 2


def test_a_clone_from_a_moved_remote_uses_that_place(pair, folder, tmp_path):
    shutil.move(folder.url, tmp_path / "mounted")
    third = cas.Project(tmp_path / "third")
    third.clone(tmp_path / "mounted")
    put(third, "s", b"more")
    assert third.push().url == str(tmp_path / "mounted")


def test_a_pull_cannot_fetch_a_local_env_file_by_replacing_it(pair, folder):
    ours, theirs = pair
    save(theirs, ".env", b"theirs")
    theirs.track(".env")
    theirs.push()
    save(ours, ".env", KEYS[0])
    pulled = ours.pull()
    assert ours.get(pulled.rescued[0].blake3) == KEYS[0]
    assert "changes which files are kept" in pulled.notes[0]
    ours.push()
    assert not leaks(folder)
    theirs.pull()
    assert_sound(theirs)


@pytest.mark.parametrize("way", ["repair", "restore", "guard"])
def test_a_colleagues_ralphrc_leaves_the_owners_protected(owner, other, folder, way):
    other.clone(folder.url)
    save(other, ".ralphrc", KEYS[2])
    other.snapshot()
    other.push()
    owner.pull()
    assert owner.verify(strict=True).ok
    (owner.root / ".ralphrc").unlink()
    assert [(p.kind, p.path) for p in owner.verify().problems] == [("missing", ".ralphrc")]
    assert owner.snapshot().missing == [".ralphrc"]
    {
        "repair": owner.repair,
        "restore": lambda: owner.restore([".ralphrc"]),
        "guard": lambda: Guard(Store(str(owner.root), print)).enforce(),
    }[way]()
    assert (owner.root / ".ralphrc").read_bytes() == KEYS[1]
    assert owner.verify().ok
