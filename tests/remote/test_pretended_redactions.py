"""An edit that is dressed up as a redaction, in the journal or in the vault's list, is found."""

import msgspec
import pytest
from blake3 import blake3

import cas
from cas.model import free_text
from cas.model.chain import body_of, chain_lines, decode_records, encode_record, hash_of
from cas.model.records import Masked, Redacted

from .leaking import KEY, journals
from .places import LOG, append, put, save, say
from .test_redact import pretend
from .test_redact_drills import lose_the_redaction

pytestmark = pytest.mark.usefixtures("no_syncs")

TRUE, FALSE = b"pay 900", b"pay 100"


def edit_log(project):
    save(project, LOG, edited := (project.root / LOG).read_bytes().replace(TRUE, FALSE))
    return edited


def edit_record(project):
    """Returns its hash, and the digest that its text has now."""
    for path in journals(project):
        path.write_bytes(pretend(path.read_bytes(), TRUE, FALSE)[0])
    line = next(line for line in path.read_bytes().splitlines(True) if FALSE in line)
    return hash_of(line), free_text.read(body_of(line)).digest.decode()


def add_record(project, event):
    head, last = list(decode_records(journals(project)[0].read_bytes()))[-1]
    line = encode_record(head, msgspec.structs.replace(last, op="redact", events=[event]))[1]
    for path in journals(project):
        path.write_bytes(path.read_bytes() + line)
    project.repair()  # It brings the manifest in line.


def add_to_list(project, event):
    save(project, ".ralph-cas/vault/redactions.jsonl", msgspec.json.encode(event) + b"\n")


def assert_journal_is_faulted(project):
    assert "journal" in [each.kind for each in project.verify().problems]
    assert not project.audit().ok


def test_a_new_hash_for_a_log_must_be_that_of_its_sealed_lines(project):
    say(project, TRUE.decode())
    add_record(project, Redacted({}, logs={LOG: ("", chain_lines("", [edit_log(project)]))}))
    assert_journal_is_faulted(project)


@pytest.mark.parametrize("edges", [[], [1, 9], [9, 9]])
@pytest.mark.parametrize("add", [add_record, add_to_list])
def test_a_redaction_that_overwrote_nothing_explains_no_change(project, warned, add, edges):
    say(project, TRUE.decode())
    head, digest = edit_record(project)
    logs = {LOG: ("", chain_lines("", [edit_log(project)]))}
    add(project, Redacted({head: Masked(edges, digest)}, logs))
    project.repair()
    assert_journal_is_faulted(project)


def test_a_lost_redaction_does_not_vouch_for_an_edit_made_since(project, warned):
    say(project, f"{TRUE.decode()} with {KEY}")
    project.redact(KEY, yes=True)
    lose_the_redaction(project, lambda line: b"")
    edit_record(project)
    edit_log(project)
    assert not project.repair().ok
    assert_journal_is_faulted(project)
    assert any("redactions.jsonl" in text for text in warned)


def test_the_list_never_deletes_a_take_that_is_here(project, warned):
    put(project, "s", b"one")
    project.tag("s@v1", "approved")
    put(project, "s", b"two")
    add_to_list(project, Redacted({}, erased=[blake3(b"one").hexdigest()]))
    project.repair()
    assert project.get("s@approved") == b"one"
    assert any("`ralph-cas redact` again" in text for text in warned)


def swap_of_long_seal(project):
    """Lines this long are sealed into the vault. An edited copy is stored beside them."""
    say(project, "first")
    append(project, line := b'{"text":"%b %b"}\n' % (TRUE, b"x" * 70_000))
    project.snapshot()
    put(project, "copy", edited := line.replace(TRUE, FALSE))
    return {blake3(line).hexdigest(): blake3(edited).hexdigest()}


def test_the_list_cannot_swap_long_sealed_lines_for_others(project, warned):
    add_to_list(project, Redacted({}, {LOG: ("", "")}, swap_of_long_seal(project)))
    edit_log(project)
    project.repair()
    assert TRUE in (project.root / LOG).read_bytes()


def test_a_pull_compares_long_sealed_lines_with_their_masked_copy(pair):
    project, other = pair
    seals = swap_of_long_seal(project)
    project.push()
    other.pull()
    lines = edit_log(project).splitlines(True)
    chains = chain_lines("", lines[:-1]), chain_lines("", lines)
    add_record(project, Redacted({}, {LOG: chains}, seals))
    project.push()
    with pytest.raises(cas.Damaged, match="more than overwrite"):
        other.pull()
    assert TRUE in (other.root / LOG).read_bytes()
