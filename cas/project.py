"""The public API. Each method hands its work to one module below.

A method imports that module when it is called, so that a command loads only what it uses.
"""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ParamSpec, TypeVar

from .model.errors import Rejected, failure, is_out_of_memory, out_of_memory
from .store import history, shelter
from .store.discovery import owner_of
from .store.handle import Progress, Store
from .store.streams import hold_standard_descriptors

if TYPE_CHECKING:
    from datetime import datetime
    from threading import Event

    from . import results
    from .logs.entries import Given as Fields
    from .logs.generation import Content
    from .logs.reading import Reader
    from .model.settings import Owner
    from .remote.fallback import Fallback
    from .slots.sources import Given as Source

AnyPath = str | os.PathLike[str]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _public(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turn the system's errors into `CasError`, the one kind that callers need to catch."""

    @functools.wraps(method)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            hold_standard_descriptors()
            return method(*args, **kwargs)
        except OSError as error:
            raise failure(error) from error
        except UnicodeEncodeError as error:
            raise Rejected(f"{error.object!a} is not valid UTF-8") from error
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise out_of_memory() from error

    return guarded


class Project:
    """The project in the folder `root`. Safe to share between threads."""

    def __init__(
        self,
        root: AnyPath,
        *,
        lock_timeout_s: float | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.root = Path(owner_of(os.path.realpath(root)))
        self._store = Store(str(self.root), warn, lock_timeout_s)
        shelter.note_move(self._store.root)
        self._store.elsewhere = lambda digest: self._fallback.copies(digest)
        self._store.histories = lambda: self._fallback.histories()

    @functools.cached_property
    def _fallback(self) -> Fallback:
        from .remote.fallback import Fallback

        return Fallback(self._store)

    # Steps

    @_public
    def status(self) -> results.Status:
        """What is unrecorded, left out or unpushed, and the state of the hooks and the budget."""
        from .steps.status import status

        return status(self._store)

    @_public
    def history(
        self,
        path: AnyPath | None = None,
        *,
        since: str | datetime | None = None,
        tail: int | None = None,
    ) -> list[results.HistoryStep]:
        """This copy's steps, oldest first. With a path, only those that touched it.

        Any other reference stands for its slot or file.
        """
        from .slots.lookup import owner_path
        from .steps.history import history

        steps = history(self._store, named := _optional_path(path), since, _tail(tail))
        if not steps and named and (owner := owner_path(self._store, named)):
            return history(self._store, owner, since, tail)
        return steps

    @_public
    def undo(
        self,
        step: int | None = None,
        *,
        to: int | str | datetime | None = None,
        dry_run: bool = False,
        force: bool = False,
        progress: Progress | None = None,
    ) -> results.Undone:
        """Take back one step, by default the last, or go back `to` just after a step or time."""
        from .steps.undo import undo

        return undo(self._store, step, to=to, dry_run=dry_run, force=force, progress=progress)

    # Slots

    @_public
    def put(
        self,
        source: Source,
        slot: str | None = None,
        *,
        ext: str | None = None,
        kind: str | None = None,
        note: str | None = None,
        meta: Mapping[str, str] | None = None,
        inputs: Sequence[str] = (),
        log: Fields | None = None,
        no_ref_consent: str | None = None,
        move: bool = False,
        force_overwrite: bool = False,
        progress: Progress | None = None,
    ) -> list[results.Stored]:
        """Store a file, a folder, a list of them, bytes or a binary stream, in one commit."""
        from .slots.put import Options, put
        from .slots.sources import gather

        sources = gather(self._store, source, slot, ext)
        entries = None
        if log is not None or no_ref_consent is not None:
            from .logs.append import PutEntries

            if log is not None and len(sources) > 1:
                raise Rejected("a log entry describes one take; put the files one at a time")
            entries = PutEntries(log, no_ref_consent)
        refs = [inputs] if isinstance(inputs, str) else inputs
        options = Options(kind, note, meta, refs, move, force_overwrite)
        return put(self._store, sources, options, progress, entries)

    @_public
    def promote(self, slot: AnyPath, version: int | str | None = None) -> results.Stored:
        """Make a version current: a slot with a number or tag, or `a@v2`, or a .vN file's path."""
        from .slots.promote import promote

        return promote(self._store, os.fspath(slot), None if version is None else str(version))

    @_public
    def tag(self, ref: str, name: str, *, delete: bool = False) -> results.Tag:
        """Name a version. A tagged version is never purged."""
        from .slots.promote import tag

        return tag(self._store, ref, name, delete=delete)

    @_public
    def mv(self, old: AnyPath, new: AnyPath) -> list[results.Moved]:
        """Rename a slot or a folder of slots, whether or not the files were moved already."""
        from .slots.move import move

        return move(self._store, os.fspath(old), os.fspath(new))

    @_public
    def rm(self, slots: AnyPath | Sequence[AnyPath]) -> list[results.Removed]:
        """Take slots, or folders of them, out of the project. Their versions stay readable."""
        from .slots.remove import remove

        return remove(self._store, _paths(slots))

    @_public
    def ls(self, pattern: str | None = None, *, removed: bool = False) -> list[results.Item]:
        """Slots and tracked files, or with `removed`, the slots that were removed."""
        from .slots.listing import ls

        return ls(self._store, pattern, removed=removed)

    @_public
    def rescued(self, pattern: str | None = None) -> list[results.Rescue]:
        """Bytes that were in the store's way, which `get` reads by their hash."""
        from .slots.listing import rescued

        return rescued(self._store, pattern)

    @_public
    def get(self, ref: str) -> bytes:
        """A version's bytes, checked. `export` does the same in bounded memory."""
        from .slots.get import locate, read

        return read(self._store, *locate(self._store, ref))

    @_public
    def export(self, ref: str, to: AnyPath | IO[bytes]) -> results.Written:
        """Write a version's bytes, checked, to a path or a binary stream."""
        from .slots.get import locate, save, stream

        if isinstance(to, str | os.PathLike):
            return save(self._store, *locate(self._store, ref), os.fspath(to))
        return stream(self._store, *locate(self._store, ref), to)

    # Checks

    @_public
    def verify(
        self,
        *,
        quick: bool = False,
        strict: bool = False,
        against: str | None = None,
        manifest_only: bool = False,
        progress: Progress | None = None,
    ) -> results.Verdict:
        """Compare every copy, name and log with the journal. Changes nothing."""
        from .report.verdict import verdict

        return verdict(
            self._store,
            quick=quick,
            strict=strict,
            against=against,
            manifest_only=manifest_only,
            progress=progress,
        )

    @_public
    def repair(self, *, dry_run: bool = False, progress: Progress | None = None) -> results.Repair:
        """Mend what verify finds from any good copy, keeping whatever is replaced."""
        from .reconcile.repair import repair

        return repair(self._store, dry_run=dry_run, progress=progress)

    @_public
    def accept(self, log: AnyPath, reason: str) -> None:
        """Take a deliberately rewritten log as its new start. The old lines are kept."""
        from .logs.masking import known_secrets, masked
        from .reconcile.repair import accept
        from .slots.lookup import working_path

        reason = masked(reason, known_secrets(self._store.root))
        accept(self._store, working_path(self._store, os.fspath(log)), reason)

    # Logs

    @_public
    def log(self, type: str, fields: Fields) -> results.Entry:
        """Validate an entry, given as a mapping or as JSON, and append it to its type's log."""
        from .logs.append import append
        from .logs.entries import prepare

        entry = prepare(type, fields)
        return append(self._store_for(entry.log), entry)

    @_public
    def generation(
        self,
        *,
        provider: str,
        endpoint: str,
        kind: str,
        slot: str | None = None,
        input: Mapping[str, object] | None = None,
        **fields: object,
    ) -> results.Call:
        """For `with`: time a call, store its output, and log it once, on an exception too."""
        from .logs.generation import Call, keep

        def put(content: Content, ext: str | None, entry: dict[str, Any]) -> None:
            self.put(content, entry["slot"], ext=ext, log=entry)

        named = {"provider": provider, "endpoint": endpoint, "kind": kind, "slot": slot}
        given = {**named, "input": input or {}, **fields}
        call = Call(given, partial(self.log, "generation"), put, partial(keep, self._store))
        if slot is not None:
            self._check_slot(slot)
        return call

    @_public
    def log_schema(self, type: str) -> dict[str, Any]:
        """The JSON Schema of one type of entry."""
        from .logs.entries import schema

        return schema(type)

    @_public
    def read_log(
        self,
        log: str | None = None,
        *,
        kind: str | None = None,
        status: str | None = None,
        slot: str | None = None,
        type: str | None = None,
        stage: str | None = None,
        since: str | datetime | None = None,
        tail: int | None = None,
    ) -> Iterator[results.Row]:
        """The rows of a log that pass every filter, read as they are asked for."""
        from .logs.reading import Selection, choose_log

        reader = self._reader()
        selection = Selection(kind, status, slot, type, _moment(since), _tail(tail), stage)
        rows = reader.rows(choose_log(reader.root, log, type, stage))
        return _masked_rows(reader.root, selection.of(rows, reader))

    @_public
    def log_view(self, name: str, log: str | None = None, **filters: Any) -> results.View:
        """Write the rows that `read_log` would give to logs/views/NAME.jsonl."""
        from .logs.reading import choose_log
        from .logs.views import write_view

        source = choose_log(self._store.root, log, filters.get("type"), filters.get("stage"))
        return write_view(self._store, name, source, self.read_log(source, **filters))

    @_public
    def timeline(
        self,
        *,
        slot: str | None = None,
        type: str | None = None,
        stage: str | None = None,
        since: str | datetime | None = None,
        tail: int | None = None,
    ) -> Iterator[results.Row]:
        """The rows of all logs and the store's own events, oldest first."""
        from .logs.reading import Selection
        from .report.timeline import timeline

        reader = self._reader()
        selection = Selection(
            slot=slot, type=type, since=_moment(since), tail=_tail(tail), stage=stage
        )
        return _masked_rows(reader.root, selection.of(timeline(reader, self._store.warn), reader))

    @_public
    def cost(self, by: str = "kind", *, since: str | datetime | None = None) -> results.Cost:
        """What all calls cost, by kind, slot, endpoint, provider, day, round or outcome."""
        from .report.cost import cost

        return cost(self._store, by, _moment(since))

    # Files that other programs write

    @_public
    def adopt(self, *, dry_run: bool = False, progress: Progress | None = None) -> results.Adoption:
        """Recognise the project, write its patterns into the config and take a snapshot."""
        from .capture.adopt import adopt

        return adopt(self._store, dry_run=dry_run, progress=progress)

    @_public
    def snapshot(self, *, progress: Progress | None = None) -> results.Snapshot:
        """Record what other programs changed."""
        from .capture.snapshot import snapshot

        return snapshot(self._store, progress=progress)

    @_public
    def track(
        self,
        patterns: AnyPath | Sequence[AnyPath],
        *,
        required: bool = False,
        owner: Owner | None = None,
        log: bool = False,
        ignore: bool = False,
        progress: Progress | None = None,
    ) -> results.Snapshot:
        """Keep, seal or ignore the files that match, starting now."""
        from .capture.track import track

        return track(
            self._store,
            _paths(patterns),
            required=required,
            owner=owner,
            log=log,
            ignore=ignore,
            progress=progress,
        )

    @_public
    def restore(
        self,
        paths: AnyPath | Sequence[AnyPath],
        *,
        at: str | int | datetime | None = None,
        step: int | None = None,
        dry_run: bool = False,
    ) -> list[results.Restored]:
        """Bring back files and folders as last recorded, or at a version, tag, time or step."""
        from .capture.restore import restore
        from .slots.numbers import check_restore
        from .steps.history import marks_after

        check_restore(self._store, named := _paths(paths), at)
        marks = None if step is None else marks_after(self._store.root, step)
        return restore(self._store, named, at, marks=marks, dry_run=dry_run)

    # Running other programs

    @_public
    def run(self, command: Sequence[AnyPath], *, guard: bool = False) -> results.Run:
        """Run a command in the current folder, with snapshots before, during and after."""
        from .capture.run import run
        from .steps.run_summary import summed_up

        if isinstance(command, str):
            raise Rejected("give the command as a list of words; it is not run by a shell")
        words = [os.fspath(word) for word in command]
        return summed_up(self._store, run(self._store, words, guarded=guard))

    @_public
    def watch(
        self, stop: Event, on_change: Callable[[results.Snapshot], None] = lambda _: None
    ) -> None:
        """Record each file once it stops changing, until `stop` is set."""
        from .capture.watch import watch

        watch(self._store, stop, on_change)

    @_public
    def install_hooks(self, *, shared: bool = False, user: bool = False) -> results.SettingsFile:
        """Have Claude Code record each prompt and tool call; with `user`, in every project."""
        from .capture.hook_setup import install

        return install(self._store, shared=shared, user=user)

    @_public
    def uninstall_hooks(self, *, user: bool = False) -> list[results.SettingsFile]:
        """Take the hook out of the personal and the shared settings, or of the user's own."""
        from .capture.hook_setup import uninstall

        return uninstall(self._store, user=user)

    # Reports

    @_public
    def find(self, text: str) -> list[results.Match]:
        """The prompts, notes, meta, tags and names that hold this text, in any letter case."""
        from .report.search import search

        return search(self._store, text)

    @_public
    def show(self, ref: AnyPath) -> results.Details:
        """A slot's or tracked file's versions, or which version some bytes are, with lineage."""
        from .report.show import show

        return show(self._store, os.fspath(ref))

    @_public
    def diff(self, old: AnyPath, new: AnyPath) -> results.Diff:
        """How two versions or files differ, in their lines and in how they were asked for."""
        from .report.diff import diff

        return diff(self._store, os.fspath(old), os.fspath(new))

    @_public
    def diff_step(self, step: int) -> list[results.FileDiff]:
        """What that step changed, with a patch for each text file."""
        from .report.step_diff import diff_step

        return diff_step(self._store, step)

    @_public
    def audit(
        self,
        *,
        since: str | datetime | None = None,
        html: AnyPath | None = None,
        progress: Progress | None = None,
    ) -> results.Audit:
        """Verify every byte and report what happened. `html` is where to write it as a page."""
        from .report.audit import audit
        from .report.page.render import audit_with_page

        if html is None:
            return audit(self._store, _moment(since), progress)
        return audit_with_page(self._store, _moment(since), progress, os.fspath(html))

    # Disk space

    @_public
    def du(self) -> results.DiskUse:
        """Bytes on disk by slot, file and class, and what purging the rejected takes would free."""
        from .report.disk_use import disk_use

        return disk_use(self._store)

    @_public
    def purge(
        self,
        refs: AnyPath | Sequence[AnyPath] = (),
        *,
        rejected: bool = False,
        rescued: bool = False,
        unrecorded: bool = False,
        keep_last: int | None = None,
        older_than: str | datetime | None = None,
        yes: bool = False,
    ) -> results.Purge:
        """Delete versions or rescued bytes for good. Without `yes`, only list what would go."""
        from .report.selections import Selection, purge_selection

        named = _paths(refs) if refs else []
        selection = Selection(named, rejected, rescued, unrecorded, keep_last, _moment(older_than))
        return purge_selection(self._store, selection, yes=yes)

    @_public
    def redact(self, secret: str, *, yes: bool = False) -> results.Redaction:
        """Remove a secret from all history, for good. Without `yes`, only list where it is."""
        from .slots.redact import redact

        return redact(self._store, secret, yes=yes)

    # Remotes

    @_public
    def remote_add(
        self, name: str, url: AnyPath, *, auto: bool = False, everything: bool = False
    ) -> results.Remote:
        """Name a folder or `s3://bucket/prefix`. With `auto`, `run` and `watch` push to it.

        With `everything`, it also gets the files that git ignores and that no rule asks for.
        """
        from .remote.remotes import add

        return add(self._store, name, os.fspath(url), auto=auto, everything=everything)

    @_public
    def remotes(self) -> list[results.Remote]:
        """Each remote, with what it is not known to have. Uses no network."""
        from .remote.remotes import listing

        return listing(self._store)

    @_public
    def remote_rm(self, name: str) -> results.Remote:
        """Forget a remote. What it holds is left alone."""
        from .remote.remotes import remove

        return remove(self._store, name)

    @_public
    def remote_trust(self) -> None:
        """Let the remotes and `push_secrets` of a pulled config, or a copy's original, apply."""
        from .remote.remotes import trust

        trust(self._store)

    @_public
    def push(
        self,
        remote: AnyPath | None = None,
        *,
        check: bool = False,
        allow_secrets: bool = False,
        progress: Progress | None = None,
    ) -> results.Pushed:
        """Send what a remote lacks. With `check`, read its bytes and replace damaged ones.

        A key in a log line that the remote lacks is refused, unless `allow_secrets` is given.
        """
        from .remote.push import push

        which = _optional_path(remote)
        return push(self._store, which, check=check, allow_secrets=allow_secrets, progress=progress)

    @_public
    def pull(
        self,
        remote: AnyPath | None = None,
        *,
        join: bool = False,
        partial: bool = False,
        progress: Progress | None = None,
    ) -> results.Pulled:
        """Take a remote's new history. With `join`, local work that diverged goes on top.

        Text that both sides edited is merged. Look at the result's `conflicts` for what was not.
        """
        from .remote.pull import pull

        return pull(
            self._store, _optional_path(remote), join=join, partial=partial, progress=progress
        )

    @_public
    def clone(
        self, remote: AnyPath, *, partial: bool = False, progress: Progress | None = None
    ) -> results.Pulled:
        """Fill this project's folder, which must be new or empty, from a remote."""
        from .remote.pull import clone

        return clone(self._store, os.fspath(remote), partial=partial, progress=progress)

    def _check_slot(self, slot: str) -> None:
        """Refuse now what `put` would refuse whatever the content."""
        from .model.state import State
        from .slots.sources import gather, guarded_paths

        root = self._store.root
        state = history.load(root).state if history.exists(root) else State()
        list(guarded_paths(root, state, gather(self._store, b"", slot, None)))

    def _store_for(self, log: str) -> Store:
        from .logs.names import root_for

        root = root_for(log, self._store.root)
        if root == self._store.root:
            return self._store
        return Store(root, self._store.warn, self._store.lock_timeout_s)

    def _reader(self) -> Reader:
        from .logs.reading import Reader

        return Reader(self._store.root, self._store.warn)


def _paths(given: AnyPath | Sequence[AnyPath]) -> list[str]:
    """One path or several, as a list of strings."""
    several = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(each) for each in several]


def _moment(given: str | datetime | None) -> datetime | None:
    from .model.times import parse_moment

    return None if given is None else parse_moment(given)


def _tail(count: int | None) -> int | None:
    if count is not None and count < 0:
        raise Rejected("the tail is a number of entries, 0 or more")
    return count


def _masked_rows(root: str, rows: Iterator[results.Row]) -> Iterator[results.Row]:
    """Rows are read after their method has returned, so errors are converted here as well."""
    from .logs.masking import known_secrets
    from .logs.reading import masked_row

    secrets = known_secrets(root)
    try:
        yield from (masked_row(row, secrets) for row in rows)
    except OSError as error:
        raise failure(error) from error


def _optional_path(given: AnyPath | None) -> str | None:
    return None if given is None else os.fspath(given)
