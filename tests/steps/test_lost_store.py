"""What a repair says when the whole store was deleted."""

import shutil


def test_repair_names_the_files_that_came_back_and_not_the_parts_of_the_store(kept, cli):
    for folder in (".ralph-cas", "data"):
        shutil.rmtree(kept.root / folder)

    store, files = cli("repair").stdout.splitlines()

    assert "came back from its shelter" in store
    assert files == "brought back data/a.csv, data/b/c.csv"
