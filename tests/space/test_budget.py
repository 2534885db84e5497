"""History keeps to its budget: what is thinned, what stays, and what is left out."""

import json
import os
import random
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

import cas
from cas.capture import budget
from cas.capture.scan import left_out
from cas.capture.snapshot import capture
from cas.model import operations
from cas.model.records import Thinned
from cas.reconcile.writer import transaction
from cas.store import disk, shelter
from cas.store.vault import Vault

pytestmark = pytest.mark.usefixtures("no_syncs")

SIZE = 100_000
BUDGET = 8 * SIZE + SIZE // 2


def weights(number, size=SIZE):
    return random.Random(number).randbytes(size)


def write(project, name, data):
    (path := Path(project.root, name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def configure(project, pattern, replacement):
    config = Path(project.root, ".ralph-cas/config.toml")
    text, count = re.subn(pattern, replacement, config.read_text(), count=1)
    assert count
    config.write_text(text)


def adopt(project, size=BUDGET):
    write(project, "train.py", b"print('training')\n")
    project.adopt()
    configure(project, "max_history_gb = 20 ", f"max_history_gb = {size / 1e9:.9f} ")
    project.snapshot()


def hook(project):
    return capture(project._store, unattended=True).snapshot


def train(project, numbers, name="model.pt"):
    for number in numbers:
        write(project, name, weights(number))
        assert not hook(project).skipped


def on_disk(vault):
    names = filter(shelter.is_content, shelter.names_in(vault))
    return sum(os.path.getsize(f"{vault}/{name}") for name in names)


def kept(project, name="model.pt"):
    return [each.version for each in project.show(name).versions if not each.thinned]


def score(project, name, mean):
    line = {"type": "eval", "eval_id": str(mean), "status": "ok", "candidate": name, "mean": mean}
    with open(f"{project.root}/.ml-ralph/log.jsonl", "a") as log:
        log.write(json.dumps(line) + "\n")


@pytest.mark.parametrize("new_names", [False, True])
def test_a_night_that_writes_ten_times_the_budget_ends_within_it(project, warned, new_names):
    write(project, ".ml-ralph/eval/contract.json", b'{"direction": "max"}')
    write(project, ".ml-ralph/log.jsonl", b"")
    adopt(project)
    last, tagged, best = 10 * BUDGET // SIZE, 11, 30

    def name(number):
        return f"outputs/ckpt-{number * 100}.pt" if new_names else "outputs/model.pt"

    def ref(number):
        return f"{name(number)}@v{1 if new_names else number}"

    for number in range(1, last + 1):
        if new_names and number > 1:
            os.remove(f"{project.root}/{name(number - 1)}")
        write(project, name(number), weights(number))
        if number % 3 == 0:
            score(project, name(number), 1000 - abs(number - best))
        assert not hook(project).skipped
        if number == tagged:
            project.tag(ref(number), "good")
        assert project.status().history_bytes <= BUDGET

    for vault in (f"{project.root}/.ralph-cas/vault", shelter.find(str(project.root))):
        assert 5 * SIZE < on_disk(vault) <= BUDGET
    for number in (1, tagged, best, last - 3, last - 2, last - 1, last):
        assert project.get(ref(number)) == weights(number)
    assert project.verify(strict=True).ok
    assert any(line.startswith("thinned") for line in warned)
    assert project.undo().ok
    assert Path(project.root, name(last - 1)).read_bytes() == weights(last - 1)


def test_under_the_budget_nothing_goes_and_nothing_is_measured(project, monkeypatch):
    adopt(project, 100 * SIZE)
    monkeypatch.setattr(budget, "_costs", None)
    train(project, range(1, 13))
    assert kept(project) == list(range(1, 13))


def test_thinning_comes_in_batches_and_takes_the_costliest_file_first(project, warned):
    adopt(project, 20 * SIZE)
    for number in range(1, 41):
        write(project, "notes.txt", b"%d" % number)
        train(project, [number])
    assert 1 <= len(warned) <= 5
    assert len(kept(project, "notes.txt")) == 40
    left = kept(project)
    assert sum(number <= 20 for number in left) < sum(number > 20 for number in left)


def test_deltas_count_as_they_are_stored_and_survive_their_base(project):
    adopt(project, 3 * SIZE)
    data, states = bytearray(weights(0)), []
    for number in range(40):
        data[number * 2000 : number * 2000 + 9000] = weights(number + 1, 9000)
        states.append(bytes(data))
        write(project, "db.bin", data)
        assert not hook(project).skipped
    assert 6 < len(left := kept(project, "db.bin")) < 40
    assert all(project.get(f"db.bin@v{number}") == states[number - 1] for number in left)
    assert on_disk(f"{project.root}/.ralph-cas/vault") <= 3 * SIZE + 4096
    assert project.verify(strict=True).ok


def test_a_deleted_folder_of_numbered_files_stays_for_a_week(project, monkeypatch):
    adopt(project, 12 * SIZE)
    for number in range(100, 105):
        train(project, [number], f"data/part-{number}.bin")
    disk.remove_tree(f"{project.root}/data")
    train(project, range(1, 15))
    assert all(project.get(f"data/part-{n}.bin@v1") == weights(n) for n in range(100, 105))
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 8 * 24 * 3600)
    train(project, range(15, 22))
    assert sum(len(kept(project, f"data/part-{n}.bin")) for n in range(100, 105)) < 5


def test_what_cannot_fit_is_left_out_largest_first_until_it_is_tracked(project, cli):
    adopt(project)
    for name, size in {"a.bin": 3, "b.bin": 4, "c.bin": 5}.items():
        write(project, name, weights(size, size * SIZE))
    assert hook(project).failures() == [f"c.bin was skipped: {budget.OVER_BUDGET}"]
    assert hook(project).skipped == [("c.bin", budget.OVER_BUDGET)]
    assert [each.path for each in left_out(project._store)] == ["c.bin"]
    assert "c.bin" in cli("snapshot", code=None).stderr
    assert not project.track(["c.bin"]).skipped
    assert project.get("c.bin") == weights(5, 5 * SIZE)
    write(project, "train.py", b"a small edit is kept though the budget is full\n")
    assert [change.name for change in hook(project).changes] == ["train.py"]
    assert not left_out(project._store)


def test_keep_last_thins_under_the_budget_too(project):
    adopt(project, 100 * SIZE)
    rule = '[[rule]]\ntreat = "tracked"\nkeep_last = 2\npatterns = ["*.pt"]\n\n[store]'
    configure(project, r"\[store\]", rule)
    for number in range(1, 7):
        write(project, "model.pt", weights(number))
        project.snapshot()
        if number == 2:
            project.tag("model.pt@v2", "good")
    assert kept(project) == [2, 5, 6]


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", '"20"', "true"])
def test_a_budget_that_is_no_positive_number_is_refused(project, value):
    project.adopt()
    configure(project, "max_history_gb = 20 ", f"max_history_gb = {value} ")
    assert "store.max_history_gb: expected a number" in project.snapshot().config_error


@pytest.fixture
def thinned(project):
    """The number of a state that is gone."""
    adopt(project)
    train(project, range(1, 13))
    return min(set(range(1, 13)) - set(kept(project)))


def test_commands_say_that_a_state_was_thinned(project, thinned, cli):
    with pytest.raises(cas.NotFound, match="was thinned"):
        project.get(f"model.pt@v{thinned}")
    with pytest.raises(cas.NotFound, match="was thinned"):
        project.restore("model.pt", at=thinned)
    assert "thinned" in cli("show", "model.pt").stdout
    assert "thinned" in cli("audit").stdout
    steps = [step for step in project.history() if "model.pt" in step.added + step.changed]
    assert project.undo(to=steps[thinned - 1].step).unavailable == ["model.pt"]
    assert project.verify().ok


def test_content_that_came_back_is_lost_if_it_goes_again(project, thinned):
    configure(project, "max_history_gb = .*\n", "")
    train(project, [thinned, 99])
    assert project.get(f"model.pt@v{thinned}") == weights(thinned)
    digest = project.show(f"model.pt@v{thinned}").blake3
    os.remove(f"{project.root}/{Vault.of(str(project.root)).name_of(digest)}")
    assert "lost" in {each.kind for each in project.verify().problems}


def test_thinning_is_local(project, tmp_path):
    adopt(project)
    project.remote_add("origin", tmp_path / "remote")
    train(project, range(1, 7))
    project.push()
    early = cas.Project(tmp_path / "early")
    early.clone(tmp_path / "remote")
    train(project, range(7, 25))
    gone = set(range(1, 25)) - set(kept(project))
    pushed, never_pushed = min(gone), max(gone)
    assert pushed < 7 <= never_pushed
    project.push()
    assert project.get(f"model.pt@v{pushed}") == weights(pushed)

    late = cas.Project(tmp_path / "late")
    assert not late.clone(tmp_path / "remote").lost
    early.pull()
    for copy in (early, late):
        assert copy.verify(strict=True).ok
        assert pushed in kept(copy)
        with pytest.raises(cas.NotFound, match="was thinned"):
            copy.get(f"model.pt@v{never_pushed}")

    write(late, "theirs.txt", b"theirs")
    configure(late, "max_history_gb = .*\n", "")
    late.snapshot()
    late.push()
    train(project, range(25, 32))
    before = kept(project)
    project.pull(join=True)
    assert kept(project) == before
    assert project.verify().ok
    project.push()
    assert not late.pull().lost


def test_the_next_write_finishes_a_thinning_that_was_stopped(project, monkeypatch):
    adopt(project)
    train(project, range(1, 9))
    remove = disk.remove

    def stop(path):
        if "/vault/packs/" in path and b'"thin"' in journal.read_bytes():
            raise KeyboardInterrupt
        remove(path)

    journal = Path(project.root, ".ralph-cas/journal.jsonl")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(disk, "remove", stop)
        train(project, [9])
    assert len(kept(project)) == 9
    project.tag("model.pt", "latest")
    assert len(kept(project)) < 9
    assert project.verify(strict=True).ok


def test_a_kept_state_of_a_database_keeps_its_side_file(project):
    adopt(project, 15 * SIZE)  # The states that are never thinned take up to 12 of these.
    with closing(sqlite3.connect(f"{project.root}/app.db", isolation_level=None)) as database:
        database.execute("pragma journal_mode = wal")
        database.execute("create table rows as select 0 as number, '' as data")
        for number in range(1, 25):
            database.execute("pragma wal_checkpoint(truncate)")
            database.execute("update rows set number = ?, data = ?", (number, weights(number)))
            assert not hook(project).skipped
            if number == 4:
                project.tag("app.db@v4", "good")
    left = kept(project, "app.db")
    with pytest.raises(cas.NotFound, match="was thinned"):
        project.restore("app.db", at=min(set(range(1, 25)) - set(left)))
    assert {1, 4, 24} < set(left)
    for number in left:
        project.restore("app.db", at=number)
        with closing(sqlite3.connect(f"{project.root}/app.db")) as database:
            assert database.execute("select number from rows").fetchall() == [(number,)]


@pytest.mark.parametrize("part", ["app.db", "app.db-wal"])
def test_undo_leaves_a_database_whole_where_part_of_its_state_was_thinned(project, part):
    adopt(project)
    with closing(sqlite3.connect(f"{project.root}/app.db", isolation_level=None)) as database:
        database.execute("pragma journal_mode = wal")
        for name in ("one", "two"):
            database.execute("pragma wal_checkpoint(truncate)")
            database.execute(f"create table {name} as select 1")
            project.snapshot()
        with transaction(project._store, operations.THIN) as txn:
            txn.emit(Thinned(gone := [txn.state.files[part].versions[0].blake3]))
            txn.vault.thin(gone)
        before = [Path(project.root, name).read_bytes() for name in ("app.db", "app.db-wal")]
        assert "app.db" in project.undo(force=True).unavailable
        assert [Path(project.root, n).read_bytes() for n in ("app.db", "app.db-wal")] == before
