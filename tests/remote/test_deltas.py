"""Remotes hold content as the vault does: compressed, and as deltas."""

import itertools
import shutil
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cas
from cas.encoding import blocks
from cas.encoding.entry import HEADER_SIZE, MAX_DEPTH, Header
from cas.remote import content
from cas.remote.backend import connect
from cas.remote.decoding import Reader
from cas.remote.receiving import Receiver
from cas.store.vault import Mismatch, Vault
from tests.encoding.holding import digest_of, flipped, forge, noise
from tests.encoding.whole import encode

from .places import assert_alike, assert_sound, cut, flip, put, save, versions

pytestmark = pytest.mark.usefixtures("no_syncs")
SMALL, LARGE = 20_000, content.LOOSE_FROM_BYTES + 20_000


def edition(size, number):
    return noise(size // 2).hex().encode() + b"edit %d\n" % number


def record(project, *contents, path="data/table"):
    for data in contents:
        save(project, path, data)
        project.track("data/**")
        project.snapshot()


def inventory(place):
    return content.take_inventory(connect(place.url), None)


def base_here(project, data):
    return Vault.of(str(project.root)).entry_of(digest_of(data)).header.base


def delta(data, base):
    entry = encode(data, digest_of(base), lambda _: [base])
    assert Header.from_bytes(entry).base
    return entry


def plant(place, entry):
    place.write(content.loose_key(content.Member.of(Header.from_bytes(entry))), entry)


def take_off(place, *contents):
    """Write the remote's content again as loose files, without these."""
    found, unwanted = inventory(place), set(map(digest_of, contents))
    data = {key: place.read(key) for key in found.files}
    for key in data:
        place.delete(key)
    for digest, (at, *_) in found.places.items():
        if digest not in unwanted:
            key = content.loose_key(content.Member(digest, at.size, at.base))
            place.write(key, data[at.key][at.start : at.start + at.size])


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_an_edit_travels_and_is_stored_as_a_delta(project, other, place, size):
    record(project, first := edition(size, 1))
    assert project.push(place.url).bytes < size * 0.6
    other.clone(place.url)
    record(project, second := edition(size, 2), third := edition(size, 3))
    assert project.push(place.url).bytes < size / 20
    assert other.pull().bytes < size / 20
    assert [base_here(other, each) for each in (second, third)] == [
        digest_of(each) for each in (first, second)
    ]
    assert_alike(project, other)
    assert project.push(place.url, check=True).objects == 0

    shutil.rmtree(other.root)
    other.clone(place.url)
    assert_alike(project, other)
    assert base_here(other, third) == digest_of(second)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_delta_of_a_withheld_base_is_sent_whole(project, other, folder, size):
    secret = edition(size, 1) + b"key=hunter2-hunter2"
    record(project, secret, public := edition(size, 2))
    save(project, ".ralphrc", secret)
    project.track(".ralphrc")
    assert base_here(project, public) == digest_of(secret)
    assert project.push(folder.url).withheld == 1
    found = inventory(folder)
    assert digest_of(secret) not in found.places
    assert [place.base for place in found.places[digest_of(public)]] == [""]
    other.clone(folder.url)
    assert other.get("data/table") == public


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_clone_reads_through_a_purged_base_and_does_not_keep_it(project, other, folder, size):
    put(project, "s", purged := edition(size, 0), b"later")
    record(project, first := edition(size, 1), second := edition(size, 2))
    project.push(folder.url)
    take_off(folder, first)
    plant(folder, delta(first, purged))
    project.purge("s@v1", yes=True)
    assert project.push(folder.url, check=True).objects == 0
    other.clone(folder.url)
    assert_alike(project, other)
    assert not Vault.of(str(other.root)).has(digest_of(purged))
    assert (base_here(other, first), base_here(other, second)) == (None, digest_of(first))

    flip(folder, f"objects/{digest_of(purged)}", 100)
    assert project.push(folder.url, check=True).objects == 1
    shutil.rmtree(other.root)
    other.clone(folder.url)
    assert_alike(project, other)


def test_a_pull_keeps_what_is_built_on_a_version_that_it_purges(project, other, folder):
    record(project, first := edition(SMALL, 1))
    project.push(folder.url)
    other.clone(folder.url)
    record(project, second := edition(SMALL, 2))
    project.push(folder.url)
    project.purge("data/table@v1", yes=True)
    assert project.push(folder.url).objects == 0
    other.pull()
    assert_alike(project, other)
    assert base_here(other, second) is None and not Vault.of(str(other.root)).has(digest_of(first))


def test_entries_that_form_a_loop_do_not_count_as_held(project, other, folder):
    """Two pushes that were stopped may each leave a delta of what the other's is built on."""
    record(project, one := edition(SMALL, 1), two := edition(SMALL, 2))
    project.push(folder.url)
    take_off(folder, one)
    plant(folder, delta(one, two))
    with pytest.raises(cas.Damaged, match="has no good copy of data/table@v"):
        other.clone(folder.url)
    project.log("user-prompt", {"text": "anything"})
    assert project.push(folder.url).objects == 1
    other.clone(folder.url)
    assert_alike(project, other)


def test_a_chain_that_grows_too_deep_is_broken_on_each_side(project, other, folder):
    editions = [edition(SMALL, number) for number in range(MAX_DEPTH + 2)]
    record(project, *editions[:-1])
    project.push(folder.url)
    take_off(folder, *editions[1:])
    for base, data in itertools.pairwise(editions[:-1]):
        plant(folder, delta(data, base))
    other.clone(folder.url)
    record(project, editions[-1])
    project.push(folder.url)
    assert digest_of(editions[-1]) in inventory(folder).depths(
        {digest_of(e): len(e) for e in editions}
    )
    take_off(folder, editions[-1])
    plant(folder, delta(editions[-1], editions[-2]))
    other.pull()
    assert base_here(other, editions[-1]) is None
    assert_alike(project, other)


@pytest.mark.parametrize("harm", [flip, cut, lambda place, key: place.delete(key)])
@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_damaged_base_is_refused_and_then_mended(project, other, folder, size, harm):
    record(project, first := edition(size, 1))
    project.push(folder.url)
    record(project, edition(size, 2))
    project.push(folder.url)
    (place,) = inventory(folder).places[digest_of(first)]
    sound = folder.read(place.key)
    harm(folder, place.key)
    with pytest.raises(cas.Damaged, match="has no good copy of data/table@v"):
        other.clone(folder.url)
    assert project.push(folder.url, check=True).objects == 1
    assert folder.read(place.key) == sound
    other.clone(folder.url)
    assert_alike(project, other)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_get_and_repair_read_deltas_from_a_remote(project, place, size):
    record(project, *(edition(size, number) for number in range(3)))
    project.remote_add("backup", place.url)
    project.push()
    before = versions(project)
    for name in ("packs", "entries"):
        shutil.rmtree(project.root / ".ralph-cas/vault" / name, ignore_errors=True)
    assert versions(project) == before
    assert project.repair().ok
    assert_sound(project)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_stopped_clone_keeps_its_entries_and_checks_them_again(
    project, other, folder, size, monkeypatch
):
    record(project, edition(size, 1), last := edition(size, 2))
    project.push(folder.url)

    def stop(*_):
        raise cas.Failed("stopped")

    with monkeypatch.context() as patch, pytest.raises(cas.Failed):
        patch.setattr(Receiver, "deposit", stop)
        other.clone(folder.url)
    name = bytes.fromhex(digest_of(last))
    (kept,) = (path for path in other.root.rglob("fetched/*") if name in path.read_bytes())
    data = kept.read_bytes()
    kept.unlink()
    kept.write_bytes(flipped(data, data.index(name) + HEADER_SIZE))
    assert other.clone(folder.url).objects == 1
    assert_alike(project, other)


def test_an_entry_that_expands_past_the_journals_size_is_not_decoded(project, other, folder):
    record(project, data := edition(LARGE, 1))
    project.push(folder.url)
    take_off(folder, data)
    block = blocks.compressed(bytes(blocks.BLOCK_SIZE))
    count = 10_000
    for size in (len(data), count * block.length):
        plant(folder, forge((block.head() + block.data) * count, digest_of(data), size))
        tracemalloc.start()
        with pytest.raises(cas.Damaged, match="has no good copy of data/table@v1"):
            other.clone(folder.url)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 30 << 20
        shutil.rmtree(other.root)


def test_a_base_that_is_a_path_makes_its_pack_count_for_nothing(folder):
    key, index = content.pack_index([content.Member("0" * 64, 0, "../../../journal.jsonl")])
    folder.write(key, index)
    assert inventory(folder).places == {}


BASE, EDITED = edition(2000, 1), edition(2000, 2)


@settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_change_to_a_pack_gives_the_content_or_nothing(folder, data):
    entries = [encode(BASE), delta(EDITED, BASE)]
    which = data.draw(st.integers(0, 1))
    header, payload = Header.from_bytes(entries[which]), entries[which][HEADER_SIZE:]
    at = data.draw(st.integers(0, min(len(payload), 40)))
    payload = (
        payload[:at]
        + data.draw(st.binary(max_size=9))
        + payload[data.draw(st.integers(at, at + 9)) :]
    )
    size = data.draw(st.just(header.size) | st.integers(0, (1 << 48) - 1))
    base = data.draw(st.sampled_from([header.base, None, digest_of(BASE), digest_of(EDITED)]))
    entries[which] = forge(payload, header.digest, size, base)
    key, index = content.pack_index([content.Member.of(Header.from_bytes(e)) for e in entries])
    pack = index + b"".join(entries)
    if data.draw(st.booleans()):
        pack = flipped(pack, data.draw(st.integers(0, len(pack) - 1)))
    shutil.rmtree(folder.url, ignore_errors=True)
    folder.write(key, pack)

    sizes = {digest_of(each): len(each) for each in (BASE, EDITED)}
    reader = Reader(connect(folder.url), inventory(folder), sizes, lambda digest: None)
    for attempt in reader.copies(digest_of(EDITED)):
        given_so_far = bytearray()
        try:
            for chunk in attempt:
                given_so_far += chunk
        except Mismatch:
            assert len(given_so_far) <= len(EDITED)
        else:
            assert given_so_far == EDITED
