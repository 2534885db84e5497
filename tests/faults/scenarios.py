"""The commands that are made to fail, each with the project that it starts from."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cas
from cas.store import disk
from cas.store.vault.deposit import _MERGED_AT_ONCE
from cas.store.vault.packs import PACKED_BELOW_BYTES
from tests.by_hand import (
    CONFIG,
    JOURNALS,
    MANIFEST,
    VAULT,
    damage_stored,
    flipped,
    lose_objects,
    stored_at,
)
from tests.internals import write_nothing

A, B, C, EDIT = b"take A\n", b"the take B\n", b"and the take C\n", b"edited by another program\n"
LOG, TABLE = "logs/user-prompts.jsonl", "table.csv"
FOREIGN = b'{"text":"from another program"}\n'
RACER = b'{"text":"racer"}\n'
SECRET = "made-up-7Qx2-Lm9v-Rt4z"
GENERATION = {"provider": "fal", "endpoint": "flux", "kind": "image", "input": {}}


class World:
    """A project, a folder of sources beside it, and the disk that both are on."""

    def __init__(self, base, faulty):
        self.base, self.disk = base, faulty
        self.root = Path(base, "project")
        self.warnings = []
        self.project = cas.Project(self.root, warn=self.warnings.append, lock_timeout_s=5)

    def source(self, name, data):
        return self.save(f"../sources/{name}", data)

    def save(self, path, data):
        """By rename, as an editor does."""
        target = Path(os.path.normpath(self.root / path))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.with_name("saving").write_bytes(data)
        return target.with_name("saving").rename(target)

    def write_through(self, path, data):
        (self.root / path).chmod(0o644)
        (self.root / path).write_bytes(data)

    def append(self, data):
        (self.root / "logs").mkdir(exist_ok=True)
        with open(self.root / LOG, "ab") as file:
            file.write(data)

    def put(self, *takes, slot="s"):
        for data in takes:
            self.project.put(data, slot, ext=".png")

    def put_source(self, name="new.png", slot="s", **options):
        self.project.put(Path(self.base, "sources", name), slot, **options)

    def log(self, *texts):
        for text in texts:
            self.project.log("user-prompt", {"text": text})

    def next_writer(self):
        write_nothing(self.project)


@dataclass(frozen=True)
class Scenario:
    prepare: Callable  # All that this leaves is synced.
    act: Callable
    disturb: Callable | None = None  # What this leaves is not.
    damaged: bool = False  # verify fails beforehand.
    leaves: tuple = ()  # The problems that remain afterwards.
    destroys: tuple = ()
    links: bool = True
    run_again: bool = False  # Not all of its work is in its commit, for recovery to find.
    is_exact: bool = False  # It also promises modes and empty folders.
    has_lost_commits: bool = False  # Their steps may stay or go.
    secret: bytes = b""  # Once the work is finished, it is nowhere.
    first_aid: Callable | None = None  # Run after a fault, before any other writer.


def steps(*actions):
    return lambda w: [action(w) for action in actions]


def takes(*contents):
    return steps(lambda w: w.source("new.png", C), lambda w: w.put(*contents))


def batch(count):
    def prepare(w):
        w.put(A, slot="many/0")
        for number in range(count):
            w.source(f"many/{number}.png", b"file %d" % number)

    return Scenario(prepare, lambda w: w.put_source("many", None))


def repair(w):
    assert w.project.repair().ok


def repairing(*damage):
    return Scenario(steps(takes(A, B), *damage), repair, damaged=True, run_again=True)


def delete(*paths):
    return lambda w: [(w.root / path).unlink() for path in paths]


def logged(w):
    w.log("first", "second")


def edit_log(w):
    w.write_through(LOG, (w.root / LOG).read_bytes().replace(b"first", b"FIRST") + FOREIGN)


def race_the_append(w):
    def watcher(step, arguments):
        if step == "open_to_append" and arguments[0].endswith(LOG):
            w.disk.watchers.remove(watcher)
            w.append(RACER)
            w.disk.platter.sync(w.root / LOG)

    w.disk.watchers.append(watcher)


def share_with_a_copy(w):
    for number, path in enumerate((*JOURNALS, LOG)):
        os.link(w.root / path, f"{w.base}/sources/shared-{number}")


def spoiled(path):
    data = path.read_bytes()
    return data[:-20] + b"#" + data[-19:]


def tracked_note(w):
    w.save("notes/plan.md", b"plan one")
    w.project.track("notes/**")


def tracked(w):
    w.save("notes/todo.md", b"todo one")
    w.put(A)
    tracked_note(w)


def other_programs_work(w):
    w.save("notes/plan.md", b"plan number two")
    (w.root / "notes/todo.md").unlink()
    w.save("assets/found/take.png", B)
    w.append(FOREIGN)


def set_back(w):
    older = [(w.root / path).read_bytes() for path in JOURNALS]
    w.put(C)
    for path, data in zip(JOURNALS, older, strict=True):
        w.write_through(path, data)


def keep_only_the_vault(w):
    shutil.rmtree(w.root / "assets")
    shutil.rmtree(w.root / "notes")
    lose_objects(w.root)
    delete(MANIFEST, CONFIG, JOURNALS[1], ".ralph-cas/.gitignore")(w)


def recovering(scenario, step, ending, *, after=None):
    """The next writer, after a crash at the first such step that follows a step on `after`."""

    def crash(w):
        armed = after is None
        end = ending(w) if callable(ending) else ending

        def is_due(name, arguments):
            nonlocal armed
            paths = [each for each in arguments if isinstance(each, str)]
            due = armed and name == step and (not end or paths[-1].endswith(end))
            armed = armed or any(path.endswith(after) for path in paths)
            return due

        with w.disk.failing("torn crash", is_due):
            scenario.act(w)
        assert w.disk.struck

    return Scenario(
        scenario.prepare, World.next_writer, crash, scenario.damaged, destroys=scenario.destroys
    )


def new_entry(w):
    w.log("new entry")


def states(size, count=3):
    """States of one file, each of which is stored as a delta of the one before."""
    rows = b"".join(b"%d,paid\n" % (number * 7919 % 10007) for number in range(200))
    return [(rows * (size // len(rows) + 1)).replace(b"paid", b"open", n) for n in range(count)]


SMALL, LARGE = states(0), states(PACKED_BELOW_BYTES)  # Packed, and in files of their own.
UNMERGED = states(0, _MERGED_AT_ONCE)  # The pack of the last one sets off a merge.


def history(*contents):
    def record(w):
        for number, data in enumerate(contents):
            w.save(TABLE, data)
            w.project.snapshot() if number else w.project.track(TABLE)

    return record


def next_state(contents):
    prepare = steps(history(*contents[:-1]), lambda w: w.save(TABLE, contents[-1]))
    return Scenario(prepare, lambda w: w.project.snapshot())


def purge_of_a_base(contents):
    return Scenario(
        history(*contents),
        lambda w: w.project.purge(f"{TABLE}@v1", yes=True),
        destroys=(contents[0],),
    )


def becomes_a_take(contents):
    """The first state, on which the second is built, must become a plain file."""
    return Scenario(history(*contents[:2]), lambda w: w.put(contents[0]))


def damage_the_index(w):
    (pack,) = w.root.glob(f"{VAULT}/packs/*")
    w.write_through(pack, flipped(pack.read_bytes(), 20))


def replaced_link(w):
    tracked_note(w)
    (w.root / "notes/latest").symlink_to("plan.md")
    w.project.snapshot()
    w.save("notes/latest", EDIT)


def undoing(script):
    """Take back what a shell command did to a project that keeps everything."""

    def prepare(w):
        w.save("notes/plan.md", A)
        w.save("run.sh", B)
        w.save(".env", C)
        w.project.adopt()
        subprocess.run(["sh", "-ec", script], cwd=w.root, check=True)
        w.project.snapshot()

    return Scenario(prepare, lambda w: w.project.undo(), is_exact=True)


def private_states(*contents):
    """These are recorded, and one more is not yet."""

    def prepare(w):
        w.save("run.sh", B)
        w.project.adopt()
        for data in contents:
            w.save(".env", data)
            w.project.snapshot()
        w.save(".env", C)

    return prepare


def snapshot_of_private_files(w):
    """Trouble with the data folder is reported, and does not stop the rest of a snapshot."""
    if skipped := w.project.snapshot().skipped:
        raise cas.Failed(str(skipped))


def thinning(contents):
    def prepare(w):
        history(*contents)(w)
        with open(w.root / CONFIG, "a") as config:
            config.write(f'\n[[rule]]\npatterns = ["/{TABLE}"]\ntreat = "tracked"\nkeep_last = 1\n')

    return Scenario(prepare, lambda w: w.project.snapshot(), run_again=True)


def leaked(w):
    """The secret is in a note, a sealed line, and a state on which the current one is built."""
    w.project.put(A, "s", ext=".png", note=f"made with {SECRET}")
    w.log("first", f"call it with {SECRET}")
    history(SMALL[0] + SECRET.encode(), SMALL[1])(w)


def format_1(w):
    archive = Path(__file__).parents[1] / "store/format-1.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "-C", w.root], check=True)
    w.save("notes/plan.md", SMALL[0])


SCENARIOS = {
    "first put": Scenario(takes(), World.put_source),
    "put over a slot": Scenario(takes(A), World.put_source),
    "put over an edited name": Scenario(
        steps(takes(A), lambda w: w.write_through("assets/s.png", EDIT)),
        World.put_source,
        damaged=True,
    ),
    "put with another extension": Scenario(
        steps(takes(A), lambda w: w.source("new.jpg", B)), lambda w: w.put_source("new.jpg")
    ),
    "put of another slot's bytes": Scenario(takes(C), lambda w: w.put_source(slot="deep/er/t")),
    "put without hard links": Scenario(takes(A), World.put_source, links=False),
    "put of a batch": batch(2),
    "put of a large batch": batch(disk.SYNC_ALL_FROM // 2 + 1),
    "put --move": Scenario(takes(A), lambda w: w.put_source(move=True)),
    "put --log": Scenario(takes(A), lambda w: w.put_source(log=GENERATION)),
    "put --log after cp -al": Scenario(
        steps(takes(A), logged, share_with_a_copy), lambda w: w.put_source(no_ref_consent="agreed")
    ),
    "promote": Scenario(takes(A, B), lambda w: w.project.promote("s", 1)),
    "purge": Scenario(takes(A, B), lambda w: w.project.purge("s@v1", yes=True), destroys=(A,)),
    "purge of shared bytes": Scenario(
        steps(takes(A, B), lambda w: w.put(A, slot="t")),
        lambda w: w.project.purge("s@v1", yes=True),
    ),
    "repair of names": repairing(
        lambda w: w.write_through("assets/s.png", EDIT), delete("assets/s.v1.png")
    ),
    "repair of copies": repairing(
        lambda w: damage_stored(w.root, A, EDIT),
        lambda w: damage_stored(w.root, B, "lose", "object"),
    ),
    "repair of records": repairing(
        lambda w: w.write_through(JOURNALS[0], b"rubbish\n"),
        lambda w: w.save(MANIFEST, b"{}"),
        delete(CONFIG),
    ),
    "repair from the vault alone": repairing(tracked_note, keep_only_the_vault),
    "repair of both journals": repairing(
        *(lambda w, path=path: w.write_through(path, spoiled(w.root / path)) for path in JOURNALS)
    ),
    "repair of a store set back": replace(repairing(set_back), has_lost_commits=True),
    "repair of an edited log": Scenario(steps(logged, edit_log), repair, damaged=True),
    "repair of a deleted log": Scenario(
        steps(logged, lambda w: shutil.rmtree(w.root / "logs")), repair, damaged=True
    ),
    "first append": Scenario(takes(), new_entry),
    "append": Scenario(logged, new_entry),
    "long append": Scenario(logged, lambda w: w.log("long " * 14_000)),
    "append to a torn line": Scenario(steps(logged, lambda w: w.append(FOREIGN[:9])), new_entry),
    "append to a damaged log": Scenario(
        steps(logged, edit_log), new_entry, damaged=True, leaves=("log-edited",)
    ),
    "append raced by a line": Scenario(logged, new_entry, race_the_append),
    "append without journals": Scenario(
        steps(takes(A), logged, delete(*JOURNALS)), new_entry, damaged=True, leaves=("journal",)
    ),
    "adopt": Scenario(
        steps(lambda w: w.save("assets/s.png", B), lambda w: w.append(FOREIGN)),
        lambda w: w.project.adopt(),
        run_again=True,
    ),
    "snapshot": Scenario(
        steps(tracked, logged, other_programs_work), lambda w: w.project.snapshot()
    ),
    "snapshot of unsynced files": Scenario(
        steps(tracked, logged), lambda w: w.project.snapshot(), other_programs_work
    ),
    "append that names an unsynced take": Scenario(
        takes(A),
        lambda w: w.project.log(
            "generation", GENERATION | {"status": "ok", "output": {"local": "assets/new/t.png"}}
        ),
        lambda w: w.save("assets/new/t.png", B),
    ),
    "accept of a rewritten log": Scenario(
        logged, lambda w: w.project.accept(LOG, "on purpose"), edit_log, damaged=True
    ),
    "mv": Scenario(takes(A, B), lambda w: w.project.mv("s", "new/t")),
    "rm": Scenario(takes(A, B), lambda w: w.project.rm("s")),
    "redact": Scenario(
        leaked,
        lambda w: w.project.redact(SECRET, yes=True),
        destroys=(SMALL[0] + SECRET.encode(),),
        secret=SECRET.encode(),
    ),
    "track": Scenario(takes(A), lambda w: w.project.track("notes/**")),
    "restore of an edited file": Scenario(
        steps(tracked, lambda w: w.save("notes/plan.md", EDIT)),
        lambda w: w.project.restore("notes/plan.md"),
    ),
    "restore of a folder": Scenario(
        steps(tracked, lambda w: w.save("notes/plan.md", EDIT), delete("notes/todo.md")),
        lambda w: w.project.restore("notes"),
        run_again=True,
    ),
    "restore of a link": Scenario(replaced_link, lambda w: w.project.restore("notes/latest")),
    "undo": undoing("rm -r notes; chmod +x run.sh; echo A=2 > .env; mkdir new; echo x > new/x"),
    "undo of swapped kinds": undoing("rm -r notes run.sh; ln -s . notes; mkdir -p run.sh/empty"),
    "thinning": thinning(SMALL),
    "first private file": Scenario(private_states(), snapshot_of_private_files),
    "purge of a private state": Scenario(
        steps(private_states(A), lambda w: w.project.snapshot()),
        lambda w: w.project.purge(".env@v1", yes=True),
        destroys=(A,),
    ),
    "put of a sparse file": Scenario(takes(A), lambda w: w.put(bytes(64 << 10) + B)),
    "snapshot of a small delta": next_state(SMALL[:2]),
    "snapshot of a large delta": next_state(LARGE[:2]),
    "snapshot that merges packs": next_state(UNMERGED),
    "purge of a small base": purge_of_a_base(SMALL),
    "purge of a large base": purge_of_a_base(LARGE[:2]),
    "purge of a large base of a small delta": purge_of_a_base([LARGE[0], SMALL[1]]),
    "put of a small tracked file": becomes_a_take(SMALL),
    "put of a large tracked file": becomes_a_take(LARGE),
    "repair of a pack's index": Scenario(
        steps(history(SMALL[0]), damage_the_index), repair, damaged=True, run_again=True
    ),
    "repair of a large delta": Scenario(
        steps(history(*LARGE[:2]), lambda w: damage_stored(w.root, LARGE[1], "cut")),
        repair,
        damaged=True,
        run_again=True,
    ),
    "upgrade": Scenario(format_1, lambda w: w.project.snapshot()),
}
SCENARIOS |= {
    f"recovery of {name}, {where}": recovering(SCENARIOS[name], *step, after=after)
    for name, where, step, after in [
        ("put --log", "in one journal", ("sync", JOURNALS[0]), None),
        ("put over a slot", "in both journals", ("sync", JOURNALS[1]), None),
        ("purge", "half erased", ("remove", lambda w: str(stored_at(w.root, A))), None),
        ("purge of a small base", "in one journal", ("sync", JOURNALS[0]), None),
        ("append", "torn", ("write", ""), LOG),
        ("repair of an edited log", "cut", ("open_to_append", LOG), None),
    ]
}
SCENARIOS["recovery of a step and a private record, before their commit"] = recovering(
    Scenario(steps(private_states(), lambda w: w.save("run.sh", EDIT)), snapshot_of_private_files),
    "open_to_append",
    JOURNALS[0],
)
