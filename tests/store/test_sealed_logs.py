"""Logs that are damaged, mended and accepted."""

import os

import pytest

import cas
from tests.by_hand import damage_stored, digest

from .looking import PROMPTS, append, assert_repairs, entries, notes, problems
from .small_project import LONG_LINE

NEW = b'{"timestamp":"2020-01-01T00:00:00.000Z","text":"theirs"}\n'

# How the four lines are rewritten, the finding, its line, and whether NEW counts as added.
DAMAGE = {
    "last line cut": (lambda a, b, c, d: [a, b, c], "log-truncated", 4, False),
    "cut inside a line": (lambda a, b, c, d: [a, b[:20]], "log-truncated", 2, False),
    "newline cut": (lambda a, b, c, d: [a, b, c, d[:-1]], "log-truncated", 4, False),
    "top written back": (lambda a, b, c, d: [a, NEW], "log-truncated", 2, True),
    "replaced by one entry": (lambda a, b, c, d: [NEW], "log-truncated", 1, True),
    "word changed": (
        lambda a, b, c, d: [a, b.replace(b'b"', b'bb"'), c, d],
        "log-edited",
        2,
        False,
    ),
    "line dropped": (lambda a, b, c, d: [a, c, d], "log-edited", 2, False),
    "line put in": (lambda a, b, c, d: [a, b, NEW, c, d], "log-edited", 3, True),
    "line doubled": (lambda a, b, c, d: [a, a, b, c, d], "log-edited", 2, False),
    "zero bytes": (lambda a, b, c, d: [a, bytes(len(b)), c, d], "log-edited", 2, False),
    "saved with CRLF": (lambda *all: [x[:-1] + b"\r\n" for x in all], "log-edited", 1, False),
    "saved with a BOM": (lambda *all: [b"\xef\xbb\xbf", *all], "log-edited", 1, False),
    "swapped": (lambda a, b, c, d: [a, c, b, d], "log-reordered", 2, False),
    "swapped and grown": (lambda a, b, c, d: [d, c, b, a, NEW], "log-reordered", 1, True),
}


@pytest.fixture
def log(project):
    for day, text in enumerate("abcd", 1):
        project.log("user-prompt", {"text": text, "timestamp": f"2021-01-0{day}T00:00:00Z"})
    return project.root / PROMPTS


def texts(project):
    return [entry["text"] for entry in entries(project, PROMPTS)]


@pytest.mark.parametrize("then_append", [False, True])
@pytest.mark.parametrize("how", DAMAGE)
def test_each_kind_of_damage_is_told_apart_and_mended_in_place(
    project, log, warned, how, then_append
):
    change, kind, line, added = DAMAGE[how]
    log.write_bytes(damaged := b"".join(change(*log.read_bytes().splitlines(keepends=True))))
    mended_by_the_append = how == "newline cut" and then_append
    if then_append:
        project.log("user-prompt", {"text": "ours"})
        assert log.read_bytes().startswith(damaged) and "repair" in warned[0]

    found = [(each.kind, each.line) for each in project.verify().problems]
    assert found == ([] if mended_by_the_append else [(kind, line)])

    with open(log, "ab", buffering=0) as handle:
        assert_repairs(project)
        handle.write(b'{"text":"late"}\n')
    assert texts(project) == [*"abcd", *["theirs"] * added, *["ours"] * then_append, "late"]
    assert project.get(digest(damaged)) == damaged


def test_the_lines_of_others_are_legal_and_then_sealed(project, log):
    append(log, NEW)
    assert notes(project) == [("unsealed", PROMPTS)] and not project.verify(strict=True).ok
    project.log("user-prompt", {"text": "ours"})
    assert notes(project) == []
    log.unlink()
    assert_repairs(project)
    assert texts(project) == [*"abcd", "theirs", "ours"]


@pytest.mark.parametrize("fragment", [b'{"text":"to', bytes(40), b'{"text":"caf\xc3'])
def test_a_torn_line_is_ended_and_reported_by_number(project, log, fragment):
    append(log, fragment)
    project.log("user-prompt", {"text": "ours"})
    assert log.read_bytes().splitlines()[4] == fragment
    assert [(each.kind, each.line) for each in project.verify().notes] == [("invalid-entry", 5)]
    assert len(list(project.read_log("user-prompts"))) == 5


def test_accept_takes_a_rewrite_and_keeps_the_old_lines(project, log):
    old = log.read_bytes()
    log.write_bytes(NEW)
    with pytest.raises(cas.Rejected, match="reason"):
        project.accept(log, " ")
    project.accept(log, "another branch")
    assert notes(project) == [] and project.get(digest(old)) == old
    log.write_bytes(old)
    assert problems(project) == [("log-truncated", PROMPTS)]


@pytest.fixture
def long_seal(project, log):
    """A seal that is too long for the journal, and so is in the vault."""
    append(log, LONG_LINE)
    project.snapshot()
    return LONG_LINE


def test_a_seal_that_the_log_still_has_is_not_lost_even_to_a_quick_look(project, long_seal):
    damage_stored(project.root, long_seal, "lose")
    assert [kind for kind, _ in problems(project, quick=True)] == ["corrupt"]


def test_accept_is_the_way_out_when_sealed_lines_are_lost(no_shelter, project, log, long_seal):
    damage_stored(project.root, long_seal, "lose")
    log.write_bytes(NEW)
    project.log("user-prompt", {"text": "ours"})
    assert "--accept" in project.repair().remaining[0].fix
    project.accept(log, "the disk failed")
    assert notes(project) == [] and texts(project) == ["theirs", "ours"]


def test_quick_sees_a_cut_and_admits_that_it_misses_an_edit(project, log):
    log.write_bytes(log.read_bytes().replace(b'"b"', b'"x"'))
    assert project.verify(quick=True).quick and problems(project, quick=True) == []
    os.truncate(log, 10)
    assert problems(project, quick=True) == [("log-truncated", PROMPTS)]
