import random
from contextlib import suppress

import pytest

import cas
from cas.remote.histories import Diverged
from cas.remote.receiving import Receiver
from tests.by_hand import digest

from .places import LOG, append, assert_alike, holds, put, said, save, say, versions


def join(ours, theirs):
    theirs.push()
    joined = ours.pull(join=True)
    ours.push()
    theirs.pull()
    assert_alike(ours, theirs)
    return joined


def test_diverged_histories_are_refused_saying_what_each_has(pair):
    ours, theirs = pair
    put(theirs, "t", b"theirs")
    theirs.push()
    put(ours, "s", b"ours")
    for attempt in (ours.push, ours.pull):
        with pytest.raises(Diverged) as refusal:
            attempt()
        assert refusal.value.__notes__[:2] == [
            "only here: 1 commit (s@v3)",
            "only on origin: 1 commit (t@v1)",
        ]


def test_local_versions_and_lines_go_on_top(pair):
    ours, theirs = pair
    for project, who in ((theirs, "theirs"), (ours, "ours")):
        put(project, "s", f"{who} 3".encode())
        put(project, "new", f"{who} new".encode(), ext=".jpg" if who == "ours" else ".png")
        save(project, "notes/plan.md", f"{who} plan".encode())
        say(project, who)
        append(project, b'{"text":"on both sides"}\n')
        project.snapshot()
    put(ours, "s", b"ours 4")
    ours.tag("s@v3", "best")
    append(ours, b'{"text":"unsealed"}\n')

    joined = join(ours, theirs)
    assert {each.old: each.new for each in joined.renumbered} == {
        "s@v3": "s@v4",
        "s@v4": "s@v5",
        "new@v1": "new@v2",
        "notes/plan.md@v2": "notes/plan.md@v3",
    }
    names = {each.name: each.read_bytes() for each in (ours.root / "assets").iterdir()}
    assert names == {
        "s.v1.png": b"s one",
        "s.v2.png": b"s two",
        "s.v3.png": b"theirs 3",
        "s.v4.png": b"ours 3",
        "s.png": b"ours 4",
        "new.v1.png": b"theirs new",
        "new.jpg": b"ours new",
    }
    assert ours.get("s@best") == b"ours 3"
    assert ours.get("notes/plan.md@v2") == b"theirs plan"
    assert said(ours) == ["base", "theirs", "on both sides", "ours", "unsealed"]


@pytest.mark.parametrize(
    "need",
    [
        lambda project: put(project, "copy", b"s one"),
        lambda project: project.promote("s", 1),
        lambda project: project.tag("s@v1", "keep"),
    ],
)
def test_a_pulled_purge_spares_bytes_that_local_records_need(pair, need):
    ours, theirs = pair
    theirs.purge("s@v1", yes=True)
    need(ours)
    join(ours, theirs)
    assert theirs.get(digest(b"s one")) == b"s one"


def test_a_local_purge_holds_unless_the_other_side_chose_that_version(pair):
    ours, theirs = pair
    put(ours, "s", b"three", b"four")
    ours.purge(["s@v1", "s@v2", "s@v3"], yes=True)
    theirs.tag("s@v1", "keep")
    assert join(ours, theirs).notes == ["s@v1 is tagged keep there, so it stays"]
    assert ours.get("s@keep") == b"s one"
    assert not (holds(ours, b"three") or holds(ours, b"s two") or holds(theirs, b"s two"))


def test_names_that_differ_only_in_case_become_one_slot(pair):
    ours, theirs = pair
    put(theirs, "Logo", b"theirs")
    put(ours, "logo", b"ours")
    assert [(e.old, e.new) for e in join(ours, theirs).renumbered] == [("logo@v1", "Logo@v2")]


@pytest.mark.parametrize("path", ["assets/logo.png", "notes/plan.md"])
def test_a_local_chmod_holds_under_the_name_that_the_join_gives(pair, path):
    ours, theirs = pair
    put(theirs, "Logo", b"theirs")
    put(ours, "logo", b"ours")
    save(ours, path, (ours.root / path).read_bytes(), 0o600)
    assert "mode" in [change.type for change in ours.snapshot().changes]

    join(ours, theirs)

    (name := ours.root / path.replace("logo", "Logo")).unlink()
    ours.restore(name)
    assert name.stat().st_mode & 0o077 == 0
    assert (ours.root / "assets/Logo.v1.png").stat().st_mode & 0o044


def test_a_head_that_a_join_replaced_is_explained_and_still_not_proved(pair):
    ours, theirs = pair
    shared = ours.verify().head
    put(ours, "s", b"ours")
    heads = [ours.verify().head]
    for take in (b"theirs", b"theirs again"):  # The second join replaces the first one's heads.
        put(theirs, "s", take)
        theirs.push()
        heads.append(ours.pull(join=True).head)
    ours.push()
    theirs.pull()

    for project in pair:
        assert project.verify(against=shared, strict=True).ok
        for head in (heads[0], heads[1][:12].upper()):
            (problem,) = project.verify(against=head).problems
            assert problem.kind == "journal" and "pull --join" in problem.detail


def test_a_head_that_history_only_mentions_is_not_found(pair):
    ours, theirs = pair
    put(theirs, "s", b"theirs")
    theirs.push()
    put(theirs, "s", b"never pushed")
    ours.put(b"ours", "s", note=(head := theirs.verify().head))
    ours.pull(join=True)

    (problem,) = ours.verify(against=head).problems
    assert problem.kind == "journal" and "set back or rewritten" in problem.detail


def test_patterns_added_on_both_sides_are_kept(pair):
    ours, theirs = pair
    ours.track("mine/**")
    theirs.track("yours/**")
    join(ours, theirs)
    config = (ours.root / ".ralph-cas/config.toml").read_text()
    assert "mine/**" in config
    assert "yours/**" in config


def random_work(project, chance, who):
    """Returns the bytes that it purged."""
    purged = set()
    for step in range(chance.randint(1, 7)):
        slot, number = chance.choice("sst"), chance.randint(1, 4)
        data = chance.choice([b"s one", b"shared", f"{who} {step}".encode()])
        with suppress(cas.Rejected):
            match chance.randrange(9):
                case 0 | 1:
                    project.put(data, slot, ext=chance.choice([".png", ".png", ".jpg"]))
                case 2:
                    project.put(data, slot, ext=".png", force_overwrite=True)
                case 3:
                    project.promote(slot, number)
                case 4:
                    project.tag(f"{slot}@v{number}", chance.choice("ab"))
                case 5:
                    ref = f"{chance.choice([slot, 'notes/plan.md'])}@v{number}"
                    purged.update(item.blake3 for item in project.purge(ref, yes=True).items)
                case 6:
                    say(project, f"{who} {step}")
                case 7:
                    save(project, "notes/plan.md", data)
                    project.snapshot()
                case 8:
                    (project.root / "notes/plan.md").unlink(missing_ok=True)
                    project.snapshot()
    return purged


@pytest.mark.parametrize("seed", range(12))
def test_nothing_on_either_side_is_lost(pair, seed):
    chance = random.Random(seed)
    for turn in range(2):
        ours, theirs = chance.sample(pair, 2)
        purged = random_work(ours, chance, f"a{turn}") | random_work(theirs, chance, f"b{turn}")
        had = {*versions(ours).values(), *versions(theirs).values()}
        lines, numbered = {*said(ours), *said(theirs)}, versions(theirs)
        join(ours, theirs)
        after = versions(ours)
        assert {data for data in had if digest(data) not in purged} <= set(after.values())
        assert all(after.get(ref, data) == data for ref, data in numbered.items())
        assert sorted(said(ours)) == sorted(lines)


def test_a_local_rewrite_of_a_log_holds_if_the_other_side_left_it_alone(pair):
    ours, theirs = pair
    put(theirs, "t", b"theirs")
    save(ours, LOG, b'{"text":"rewritten"}\n')
    ours.accept(ours.root / LOG, "another branch")
    say(ours, "more")
    join(ours, theirs)
    assert said(theirs) == ["rewritten", "more"]


def test_a_commit_made_during_the_download_is_joined_too(pair, monkeypatch):
    ours, theirs = pair
    put(theirs, "s", b"theirs")
    fetch, takes = Receiver.fetch, [b"meanwhile"]

    def slow_fetch(*given):
        if takes:
            put(ours, "s", takes.pop())
        return fetch(*given)

    monkeypatch.setattr(Receiver, "fetch", slow_fetch)
    join(ours, theirs)
    assert (ours.get("s@v3"), ours.get("s@v4")) == (b"theirs", b"meanwhile")


@pytest.mark.parametrize("works_too", [False, True])
def test_the_journal_grows_in_step_with_joins_that_are_not_pushed(pair, no_syncs, works_too):
    ours, theirs = pair
    put(ours, "s", b"ours")
    manifest, journal = ours.root / "asset-manifest.json", ours.root / ".ralph-cas/journal.jsonl"
    sizes, manifests = [], []
    for turn in range(10, 35):
        manifests.append(manifest.read_bytes())
        put(theirs, "s", b"theirs %d" % turn)
        theirs.push()
        if works_too:
            put(ours, "s", b"ours %d" % turn)
        ours.pull(join=True)
        sizes.append(journal.stat().st_size)
    assert sizes[24] - sizes[16] < 1.05 * (sizes[16] - sizes[8])
    for old in manifests:
        save(ours, manifest.name, old)
        assert "journal" not in {each.kind for each in ours.verify().problems}
