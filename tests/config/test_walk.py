import errno
import os
from dataclasses import replace

from cas.model.settings import Rule
from cas.reconcile.rules import Rules
from cas.reconcile.walk import walk
from cas.store.config import DEFAULT
from tests.by_hand import write


def make(root, *paths):
    write(root, dict.fromkeys(paths, "x"))


def walked(root, **options):
    rules = [Rule("ignored", ["*.bak", "/assets/raw/"]), *DEFAULT.rule]
    return walk(str(root), Rules(replace(DEFAULT, rule=rules)), **options)


def test_only_folders_that_matter_are_entered_and_the_rest_is_explained(tmp_path):
    make(tmp_path, "assets/a.png", "assets/a.bak", "assets/.env", "assets/raw/b", "src/c", "d")
    make(tmp_path, "assets/node_modules/e", "assets/sub/.ralph-cas/f", "assets/sub/g")
    found = walked(tmp_path)
    assert list(found.files) == ["assets/a.png"]
    assert found.files["assets/a.png"][1].st_size == 1
    assert set(found.folders) == {"", "assets", "assets/sub"}
    assert found.skipped == []
    left_out = [path for path, _ in walked(tmp_path, explain=True).skipped]
    inside = [".env", "a.bak", "node_modules", "raw", "sub"]
    assert left_out == [*(f"assets/{name}" for name in inside), "d", "src"]


def test_what_a_rule_wants_but_cannot_have_is_named(tmp_path):
    make(tmp_path, "outside/a.png", "assets/bad\udcff.png", "assets/dir\udcff/a.png")
    os.symlink("../outside", tmp_path / "assets/link")
    os.symlink("outside", tmp_path / "unwanted")
    os.mkfifo(tmp_path / "assets/pipe")
    found = walked(tmp_path)
    assert found.files == {}
    assert dict(found.skipped) == {
        "assets/bad\\xff.png": "its name is not UTF-8",
        "assets/dir\\xff": "its name is not UTF-8",
        "assets/link": "a symbolic link",
        "assets/pipe": "not a regular file",
    }


def test_a_linked_assets_folder_is_named_and_not_followed(tmp_path):
    make(tmp_path, "outside/a.png")
    os.symlink("outside", tmp_path / "assets")
    found = walked(tmp_path)
    assert (found.files, found.skipped) == ({}, [("assets", "a symbolic link")])


def test_unreadable_folders_are_named_and_vanished_ones_are_not(tmp_path, monkeypatch):
    make(tmp_path, "assets/locked/a", "assets/gone/a", "assets/kept", "assets/late")
    scandir = os.scandir

    def unsteady(path):
        if path.endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        if path.endswith("gone"):
            os.rename(path, tmp_path / "elsewhere")
        return scandir(path)

    classify = Rules.classify

    def remove_once_listed(self, path):
        (tmp_path / "assets/late").unlink(missing_ok=True)
        return classify(self, path)

    monkeypatch.setattr(os, "scandir", unsteady)
    monkeypatch.setattr(Rules, "classify", remove_once_listed)
    found = walked(tmp_path)
    assert list(found.files) == ["assets/kept"]
    assert found.skipped == [("assets/locked", "cannot be read: Permission denied")]


def test_folders_deeper_than_the_call_stack(tmp_path):
    folders = [f"{tmp_path}/assets{'/d' * depth}" for depth in range(1100)]
    for folder in folders:
        os.mkdir(folder)
    try:
        assert len(walked(tmp_path).folders) == 1101
    finally:
        for folder in reversed(folders):  # pytest's own clean-up recurses.
            os.rmdir(folder)
