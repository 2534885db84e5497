import os
import stat

import pytest

from tests.by_hand import write

FILES = {"src/app.py": "print(1)\n", "notes.txt": "mine", "data/a.csv": "1", "data/b/c.csv": "2"}


@pytest.fixture(autouse=True)
def unsynced(no_syncs):
    """No power is lost in any of these tests."""


@pytest.fixture
def kept(project):
    """An ordinary folder, all of which is kept."""
    write(project.root, FILES)
    project.adopt()
    return project


def whole_tree(root):
    """Each file's bytes and mode, each link's target and each empty folder, but git's and ours."""
    found = {}
    for folder, children, names in os.walk(root):
        children[:] = [name for name in children if name not in (".git", ".ralph-cas")]
        if not (children or names or folder == str(root)):
            found[os.path.relpath(folder, root)] = "folder"
        for path in (os.path.join(folder, name) for name in (*children, *names)):
            status, name = os.lstat(path), os.path.relpath(path, root)
            if stat.S_ISLNK(status.st_mode):
                found[name] = "link", os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    found[name] = file.read(), stat.S_IMODE(status.st_mode)
    return found
