"""Random commands and mishaps on two copies of one project, which meet through a folder."""

import io
import json
import os
import random
import re
import shutil
import tarfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy
from ralph_cas_cli.hook import run_hook

import cas
from tests.by_hand import CONFIG, COPIES, STORE, digest, overwrite, stored_at
from tests.internals import write_nothing
from tests.store.small_project import VERSIONS

from .ledger import PRIVATE, WORK, Ledger, Shared
from .scenarios import GENERATION, LOG

_TABLE, _WEIGHTS, _NOISE = f"{WORK}/table.csv", f"{WORK}/weights.npy", f"{WORK}/noise.bin"
_NOTES = (f"{WORK}/notes/plan.md", f"{WORK}/notes/todo.md")
_FORMAT_1 = Path(__file__).parents[1] / "store/format-1.tar.gz"
# Arrays are encoded as numbers from 64 KiB on, and from 1 MiB on content is too large for a pack.
_SIZES = {6_000: 15, 66_000: 4, 1_050_000: 1}
# A snapshot waits this long for new files, and otherwise the clock would decide what it caches.
_TICK_S = 0.013
_CONFIG = """
[[rule]]
treat = "tracked"
patterns = ["/{work}/", "/plan.md"]

[[rule]]
treat = "slot"
patterns = ["/assets/"]

[remotes.origin]
url = "{remote}"

[store]
keep_everything = true
max_history_gb = {budget:.6f}
min_free_mb = 1
"""


@dataclass
class Job:
    """A command whose preparations have been made."""

    kind: str
    copy: Ledger
    run: Callable  # Takes the project. It may run in another process, so it returns JSON.
    note: Callable = lambda report: None  # Takes what `run` returned, if it ended.
    refusals: str = ""  # A pattern for the reasons for which it may refuse.
    settles: bool = True  # It always takes the lock, and so finishes what others have left.


class Workload:
    def __init__(self, base, seed):
        self.base, self._seed, self._turn = Path(base), seed, 0
        self.random = chance = random.Random(seed)
        self.platter = None  # Where the other programs' work is synced, if power can be lost.
        self.shared = Shared()
        self.copies = [Ledger(self.base / "one", self.shared)]
        self._remote = self.base / "remote"
        self._secret = self._new_secret()
        self._planned = []
        self._budget = chance.choice((2_000, 2_000, 30_000, 10**9, 10**9, 10**9))
        (self._size,) = chance.choices([*_SIZES], _SIZES.values())
        self._has_remote = chance.random() < 0.5
        # Each project favours some jobs, and so goes deeper there than an even mix would.
        self._weights = {job: n * chance.choice((0.3, 1, 3)) for job, n in self._jobs().items()}
        self._start(self.copies[0], is_old=chance.random() < 0.25)

    def _jobs(self):
        puts = (
            self._put,
            self._put_by_move,
            self._put_and_log,
            self._batch,
            self._put_over_an_edit,
        )
        others = (self._promote, self._mv, self._rm, self._restore, self._redact, self._recovery)
        return dict.fromkeys((*puts, *others), 1) | {
            self._log: 2,
            self._purge: 2,
            self._snapshot: 4,
            self._hook: 4,
            self._private_edit: 1.5,
            self._outgrow_the_budget: 6 * (self._budget < 10**9),
            self._undo: 2,
            self._undo_to: 3,
            self._damage: 1,
            self._lose_the_store: 0.4,
            self._lose_the_folder: 0.5,
            self._exchange: 3 * self._has_remote,
            self._fall_behind: 3 * self._has_remote,
            self._lose_the_second_disk: 0.2 * self._has_remote,
        }

    def _start(self, copy, *, is_old):
        copy.root.mkdir(parents=True)
        if is_old:
            with tarfile.open(_FORMAT_1) as archive:
                archive.extractall(copy.root, filter="tar")
            copy.promised |= set(map(digest, VERSIONS.values()))
        else:
            self.run_unharmed(self._put(copy))
        config = _CONFIG.format(work=WORK, remote=self._remote, budget=self._budget / 1e9)
        overwrite(copy.root / CONFIG, config.encode())
        if is_old:
            self._planned += [(copy, self._snapshot)]
            return
        self._edit_table(copy)
        self._edit_weights(copy)
        self.run_unharmed(self._snapshot(copy))
        # Thinning needs six states of a file, and packs are merged once there are eight.
        for _ in range(self.random.choice((0, 5)) if self._budget == 10**9 else 5):
            self.run_unharmed(self._outgrow_the_budget(copy))

    def next_job(self):
        # A turn has its own dice, so that a replay stays on course where one command differed.
        self._turn += 1
        self.random.seed(f"{self._seed} {self._turn}")
        while True:
            if self._planned:
                copy, prepare = self._planned.pop()
            else:
                copy = self.random.choice(self.copies)
                (prepare,) = self.random.choices([*self._weights], self._weights.values())
            if copy.is_cloning or copy.is_lost:
                prepare = self._clone if copy.is_cloning else self._repair
            if copy in self.copies and (job := prepare(copy)):
                return job

    def run_unharmed(self, job):
        self.conclude(job, *attempt(job), was_struck=False)

    def conclude(self, job, outcome, report, *, was_struck):
        """Note what the job has promised, and check that its copy has lost nothing."""
        copy = job.copy
        if outcome == "done":
            copy.is_sheltered &= not was_struck  # An error in the shelter is only a warning.
            job.note(report)
        elif outcome == "refused":
            is_expected = job.refusals and re.search(job.refusals, report)
            assert is_expected or copy.is_damaged, f"{job.kind} was refused: {report}"
        else:
            assert was_struck, f"{job.kind} failed with no fault: {report}"
        copy.check(has_settled=outcome == "done" and job.settles and not was_struck)

    def finish(self):
        """Every copy recovers and pushes, and then it and a new clone read everything back."""
        for copy in self.copies:  # A first push adds the second one.
            if copy.is_cloning:
                self.run_unharmed(self._clone(copy))
            copy.recover()
            if self._has_remote:
                self._meet_the_remote(copy)
            copy.check_through_the_product(self.random, len(copy.promised))
        if self._has_remote:
            self.run_unharmed(self._clone(third := Ledger(self.base / "three", self.shared)))
            third.check_through_the_product(self.random, len(third.promised))
            assert not third.promised & self.shared.private, "a private file was pushed"

    # What other programs do

    def _token(self):
        return self.random.randbytes(8).hex()

    def _new_secret(self):
        return f"made-up-{self._token()}"

    def _words(self):
        return self._token() + (f" {self._secret}" if self.random.random() < 0.25 else "")

    def _write(self, copy, path, data, *, in_place=False):
        target = Path(os.path.normpath(copy.root / path))
        if in_place and target.exists():
            # Every link to it changes, so other bytes that wait there are gone by our own hand.
            copy.written = {p: d for p, d in copy.written.items() if not p.samefile(target)}
            overwrite(target, data)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.with_name("saving").write_bytes(data)
            target.with_name("saving").rename(target)
        self.shared.reader.contents[digest(data)] = data
        copy.written[target] = digest(data)
        self._sync(target)
        return target

    def _delete(self, copy, target):
        assert target.is_relative_to(self.base)
        copy.written = {p: d for p, d in copy.written.items() if not p.is_relative_to(target)}
        shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
        self._sync(target)

    def _sync(self, target):
        path = str(target)
        while self.platter and len(path) >= len(str(self.base)):
            with suppress(FileNotFoundError):
                self.platter.sync(path)
            path = os.path.dirname(path)

    def _held(self, copy, path):
        return (copy.root / path).read_bytes() if (copy.root / path).exists() else b""

    def _edit_table(self, copy):
        """One row changes, so that two copies' edits can most often be merged."""
        rows = self._held(copy, _TABLE).splitlines(keepends=True)
        rows = rows or [b"%059d\n" % (n * 7919) for n in range(self._size // 60)]
        rows[self.random.randrange(len(rows))] = f"{self._token():>59}\n".encode()
        self._write(copy, _TABLE, b"".join(rows), in_place=self.random.random() < 0.5)

    def _edit_weights(self, copy):
        """Every number moves a little, as in training."""
        noise = numpy.random.default_rng(self.random.getrandbits(32))
        change = noise.standard_normal(self._size // 4, "f4")
        held = self._held(copy, _WEIGHTS)
        numpy.save(
            file := io.BytesIO(), numpy.load(io.BytesIO(held)) + change / 1e5 if held else change
        )
        self._write(copy, _WEIGHTS, file.getvalue())

    def _edit_a_note(self, copy):
        self._write(copy, self.random.choice(_NOTES), self._words().encode())

    def _edit_private(self, copy):
        self.shared.private.add(digest(data := f"KEY={self._token()}\n".encode()))
        self._write(copy, PRIVATE, data)

    def _delete_some(self, copy):
        path = self.random.choice((*_NOTES, f"{WORK}/notes", _TABLE, PRIVATE))
        self._delete(copy, copy.root / path)

    def _work(self, copy):
        edits = [self._edit_table] * 3 + [self._edit_weights, self._edit_a_note] * 2
        for edit in self.random.sample([*edits, self._edit_private, self._delete_some], 2):
            edit(copy)

    # Slots

    def _take(self):
        return self.random.randbytes(self.random.choice((16, 300, 20_000)))

    def _source(self, copy, name=None):
        name = name or self._token() + self.random.choice((".png", ".png", ".jpg"))
        return self._write(copy, f"../sources/{name}", self._take())

    def _slot(self, copy):
        slots = [each for each in copy.state().slots.values() if not (each.removed or each.vacant)]
        return self.random.choice(sorted(slots, key=lambda each: each.name)) if slots else None

    def _putting(self, kind, copy, sources, slot, **options):
        digests = {copy.written[path] for path in sources}

        def run(project):
            stored = project.put(sources if slot is None else sources[0], slot, **options)
            return [(each.slot, each.version, each.blake3) for each in stored]

        def note(report):
            assert {hashed for _, _, hashed in report} == digests
            for each in report:
                copy.promise(*each)
            for path in sources:
                self._delete(copy, path)

        return Job(kind, copy, run, note)

    def _put(self, copy, kind="put", **options):
        slot = self.random.choice(("a", "b", "deep/c"))
        return self._putting(kind, copy, [self._source(copy)], slot, note=self._words(), **options)

    def _put_by_move(self, copy):
        return self._put(copy, "put --move", move=True)

    def _put_and_log(self, copy):
        return self._put(copy, "put --log", log=GENERATION)

    def _batch(self, copy):
        folder = self._token()
        sources = [self._source(copy, f"{folder}/{name}.png") for name in "abd"]
        self.shared.batches.append({copy.written[path] for path in sources})
        return self._putting("put of a batch", copy, sources, None)

    def _put_over_an_edit(self, copy):
        if not (slot := self._slot(copy)):
            return None
        # A write through the link takes one copy, so the other must not be gone already.
        in_place = not copy.is_damaged and self.random.random() < 0.6
        copy.is_damaged = True
        self._write(copy, slot.path, self._take(), in_place=in_place)
        return self._putting("put over an edit", copy, [self._source(copy)], slot.name)

    def _older(self, *groups):
        takes = sorted(
            (series.name, take.version, take.blake3)
            for group in groups
            for series in group.values()
            for take in series.versions
            if not (take.purged or take == series.current or take.version in series.tags.values())
        )
        return self.random.choice(takes) if takes else (None, None, None)

    def _promote(self, copy):
        name, number, _ = self._older(copy.state().slots)
        return name and Job("promote", copy, _silent(lambda project: project.promote(name, number)))

    def _purge(self, copy):
        state = copy.state()
        name, number, hashed = self._older(state.slots, state.files, copy.private_files())
        self.shared.purged.add(hashed)
        run = _silent(lambda project: project.purge(f"{name}@v{number}", yes=True))
        return name and Job("purge", copy, run, refusals="have both had that path")

    def _mv(self, copy):
        if not (slot := self._slot(copy)):
            return None
        new, copy.may_rename = self.random.choice(("", "moved/")) + f"m{self._token()[:6]}", True

        def note(_):
            assert slot.versions[0].blake3 == copy.state().slots[new].versions[0].blake3

        return Job("mv", copy, _silent(lambda project: project.mv(slot.name, new)), note)

    def _rm(self, copy):
        slot = self._slot(copy)
        return slot and Job("rm", copy, _silent(lambda project: project.rm(slot.name)))

    # Logs and secrets

    def _log(self, copy):
        text = self._words() + "x" * self.random.choice((*[0] * 7, 70_000))
        run = _silent(lambda project: project.log("user-prompt", {"text": text}))
        return Job("log", copy, run, lambda _: copy.lines.add(text[:16]), settles=False)

    def _redact(self, copy):
        secret = self._secret
        if secret.encode() not in copy.journal():
            return None
        self.shared.redacted.add(secret)

        def note(places_left):
            self._secret = self._new_secret()
            if not places_left:
                copy.check_secret_is_gone(secret)

        def run(project):
            return len(project.redact(secret, yes=True).left)

        return Job("redact", copy, run, note, settles=False)

    # Tracked files and steps

    def _capturing(self, kind, copy, run):
        """`run` returns whether it took every file."""

        def note(is_whole):
            if is_whole and (steps := copy.open().history(tail=1)):
                kept = (copy.root / WORK, copy.root / PRIVATE)
                paths = [p for p in copy.written if any(map(p.is_relative_to, kept))]
                copy.promised.update(copy.written.pop(path) for path in paths)
                if not copy.is_damaged:
                    copy.trees[steps[0].step] = copy.tree()

        time.sleep(_TICK_S)
        is_old = _FORMAT_1_START in (journal := copy.journal()) and b'"upgrade"' not in journal
        if is_old:
            self._planned.append((copy, self._snapshot))
        return Job("upgrade" if is_old else kind, copy, run, note)

    def _snapshot(self, copy):
        self._work(copy)
        return self._capturing("snapshot", copy, _snapshot)

    def _private_edit(self, copy):
        self._edit_private(copy)
        return self._capturing("snapshot of a private file", copy, _snapshot)

    def _outgrow_the_budget(self, copy):
        self._write(copy, _NOISE, self._held(copy, _NOISE)[-4_000:] + self.random.randbytes(4_000))
        return self._capturing("snapshot of a growing file", copy, _snapshot)

    def _hook(self, copy):
        self._work(copy)
        event = {
            "hook_event_name": self.random.choice(
                ("PostToolUse", "PreToolUse", "UserPromptSubmit")
            ),
            "session_id": self._token(),  # A session is told of each failure only once.
            "tool_name": "Bash",
            "tool_input": {"command": "make"},
        }
        job = self._capturing("hook", copy, lambda project: _call_hook(project.root, event))
        job.settles = False
        return job

    def _restore(self, copy):
        name, number, _ = self._older(copy.state().files, copy.private_files())
        self._work(copy)
        run = _silent(lambda project: project.restore(name, at=number))
        # A folder has versions from when it was empty, but a number says nothing of its files.
        is_folder = any(path.startswith(f"{name}/") for path in copy.state().files)
        refusals = "thinned|own version numbers" if is_folder else "thinned"
        return name and Job("restore", copy, run, refusals=refusals)

    def _undoing(self, kind, copy, *, note=lambda is_whole: None, **options):
        copy.may_rename = True
        time.sleep(_TICK_S)
        # Going back to a step also takes back the slot that has taken a renamed one's name.
        refusals = _UNDO_REFUSALS + ("|cannot go back to" if "step" in options else "")
        return Job(kind, copy, lambda project: project.undo(**options).ok, note, refusals)

    def _undo(self, copy):
        if self.random.random() < 0.5:
            self._delete_some(copy)
            return self._undoing("undo", copy)
        steps = copy.open().history(tail=3)
        return steps and self._undoing("undo", copy, step=self.random.choice(steps).step)

    def _undo_to(self, copy):
        if not copy.trees:
            return None
        step = self.random.choice(sorted(copy.trees))
        if self.random.random() < 0.5:
            self._work(copy)

        def note(is_whole):
            tree = copy.tree()
            differing = tree.items() ^ copy.trees[step].items()
            assert not (is_whole and differing) or copy.is_damaged, f"not as at {step}: {differing}"

        return self._undoing("undo --to", copy, note=note, to=step)

    # Damage, losses and the way back

    def _recovery(self, copy):
        return copy.has_unfinished_work() and Job("recovery alone", copy, _write_nothing)

    def _repair(self, copy):
        def run(project):
            return [str(each) for each in project.repair().remaining]

        kind = f"repair of the lost {copy.is_lost}" if copy.is_lost else "repair"
        return Job(kind, copy, run, copy.note_repair)

    def _damage(self, copy):
        if (slot := self._slot(copy)) and not copy.is_damaged:  # One loss at a time.
            stored = (stored_at(copy.root, slot.current.blake3, each) for each in COPIES)
            copy.is_damaged = True
            self._delete(copy, copy.root / self.random.choice([slot.path, *stored, LOG]))
        return self._repair(copy)

    def _lose(self, copy, what, target):
        """Whatever the last command left unfinished is still so."""
        if copy.is_damaged or not copy.is_sheltered:
            return None
        self._delete(copy, target)
        copy.is_lost, copy.displaced = what, set()
        return self._repair(copy)

    def _lose_the_store(self, copy):
        return self._lose(copy, "store", copy.root / STORE)

    def _lose_the_folder(self, copy):
        if not copy.is_damaged and self.random.random() < 0.5:
            self.run_unharmed(self._snapshot(copy))
            copy.tree_owed = copy.tree()
        return self._lose(copy, "folder", copy.root)

    # The remote

    def _standing(self, copy):
        """Whether the copy has records that the remote lacks, and the other way round."""
        ours = copy.journal()
        theirs = b"".join(each.read_bytes() for each in sorted(self._remote.glob("history/*")))
        return _head(ours) not in theirs, _head(theirs) not in ours

    def _exchange(self, copy):
        """Push, pull or join, whichever the two histories call for."""
        is_ahead, is_behind = self._standing(copy)
        if not (is_ahead or is_behind):
            return self._push(copy) if self.random.random() < 0.4 else None
        if self.random.random() < 0.7:
            self._planned.append((copy, self._exchange))
        if is_behind:
            return self._pull(copy, "pull --join" if is_ahead else "pull")
        return self._push(copy)

    def _meet_the_remote(self, copy):
        if self._standing(copy)[1]:
            self.run_unharmed(self._pull(copy, "pull"))
        self.run_unharmed(self._push(copy))

    def _fall_behind(self, copy):
        """The other copy works and pushes. Few struck pushes end, so pulls would else be rare."""
        if not self.copies[1:] or self.random.random() < 0.4:
            self._meet_the_remote(copy)
        (other,) = (each for each in self.copies if each != copy)
        if other.is_cloning or other.is_lost:
            return None
        jobs = [self._snapshot, self._snapshot, self._put_and_log, self._log, self._promote]
        jobs += [self._mv, self._rm, self._purge, self._redact, self._undo_to]
        for prepare in self.random.sample(jobs, 2):
            if job := prepare(other):
                self.run_unharmed(job)
        self._meet_the_remote(other)
        self._planned.clear()
        return self._exchange(copy)

    def _push(self, copy):
        def note(_):
            self.shared.pushed |= copy.promised - self.shared.private - copy.withheld()
            self.shared.pushed_lines |= copy.lines
            if not self.copies[1:]:
                self._add_a_clone()
            elif self.random.random() < 0.8:
                self._planned += ((each, self._exchange) for each in self.copies if each != copy)

        run = _silent(lambda project: project.push())
        return Job("push", copy, run, note, "diverged", settles=False)

    def _pull(self, copy, kind):
        def note(_):
            copy.promised |= self.shared.pushed - self.shared.thinned
            copy.lines |= self.shared.pushed_lines

        copy.may_rename = copy.may_renumber = True
        if not copy.is_damaged and self.random.random() < 0.3:
            self._work(copy)
        return Job(kind, copy, _silent(lambda project: project.pull(join=True)), note, "redact")

    def _add_a_clone(self):
        self.copies[1:] = [Ledger(self.base / "two", self.shared)]
        self.copies[1].is_cloning = True

    def _clone(self, copy):
        def run(project):
            try:
                project.clone(self._remote)
            except cas.Rejected:
                if not copy.journal():
                    raise
                project.pull()  # An earlier try has made the project.

        def note(_):
            copy.is_cloning = False
            copy.promised |= self.shared.pushed
            copy.lines |= self.shared.pushed_lines

        return Job("clone", copy, run, note)

    def _lose_the_second_disk(self, _):
        for copy in self.copies[1:]:
            self._delete(copy, copy.top)
            self._add_a_clone()


_FORMAT_1_START = b'"type":"start","format":1'
_UNDO_REFUSALS = "say which step|changed again|there is no step to undo"


def attempt(job):
    """How the job ended, with its report or the error's message."""
    try:
        return "done", job.run(job.copy.open())
    except cas.Failed as error:
        return "failed", str(error)
    except cas.CasError as error:
        return "refused", str(error)


def _silent(command):
    def run(project):
        command(project)

    return run


def _write_nothing(project):
    try:
        write_nothing(project)
    except OSError as error:  # Only the public methods convert these.
        raise cas.Failed(str(error)) from error


def _snapshot(project):
    result = project.snapshot()
    return not (result.skipped or result.busy)


def _call_hook(root, event):
    """As Claude Code calls it, but in this process. Returns whether it had no complaint."""
    reading, writing = os.pipe()
    os.write(writing, json.dumps(event).encode())
    os.close(writing)
    standard_input = os.dup(0)
    os.dup2(reading, 0)
    try:
        with redirect_stdout(io.StringIO()) as output:
            code = run_hook(str(root))
    finally:
        os.dup2(standard_input, 0)
        os.close(standard_input)
        os.close(reading)
    if code or "no snapshot was taken" in output.getvalue():
        raise cas.Failed(output.getvalue())
    return "systemMessage" not in output.getvalue()


def _head(journal):
    """The hash of the last whole record."""
    start = journal.rfind(b"\n", 0, max(journal.rfind(b"\n"), 0)) + 1
    return journal[start : start + 73]
