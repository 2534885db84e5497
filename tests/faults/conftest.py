import os

import pytest

from .faulty_disk import data_folder_in, scratch_folder

pytest.register_assert_rewrite("tests.faults.drills", "tests.faults.ledger")


@pytest.fixture
def base():
    with scratch_folder() as folder:
        os.chmod(folder, 0o755)
        os.mkdir(path := os.path.realpath(f"{folder}/world"))
        with data_folder_in(path):
            yield path
