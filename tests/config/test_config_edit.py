import pytest

from cas.capture.presets import preset_rules
from cas.model.errors import NotFound, Rejected
from cas.model.settings import RemoteSettings, Rule
from cas.reconcile.rules import Rules
from cas.store.config import DEFAULT, parse, render
from cas.store.config_edit import with_remote, with_rules, without_remote

from .editing import adopted

BY_HAND = """\
# My project

# Plans
[[rule]]
treat = "tracked"  # why not
patterns = [
    "/a.md",  # the first
    "/b.md",  # the second
]

# Nightly
[remotes.disk]
url = "/mnt/a"  # the blue one

[store]
min_free_mb = 5
"""


def classify(text, path):
    return Rules(parse(text.encode())).classify(path)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_tracked_pattern_wins_and_leaves_its_old_rule(newline):
    rule = Rule("ignored", ["/b.md"])
    text = with_rules("\ufeff" + BY_HAND.replace("\n", newline), [rule])
    assert parse(text.encode()).rule == [rule, Rule("tracked", ["/a.md"])]
    assert text.startswith("\ufeff# My project")
    assert text.count("\n") == text.count(newline)
    assert f'# Plans{newline}[[rule]]{newline}treat = "tracked"  # why not' in text
    assert "# the first" in text
    assert with_rules(text, [rule]) == text


def test_patterns_tracked_alike_share_a_rule():
    text = with_rules(BY_HAND, [Rule("tracked", ["/c.md", "/a.md"])])
    [rule] = parse(text.encode()).rule
    assert sorted(rule.patterns) == ["/a.md", "/b.md", "/c.md"]
    assert with_rules(text, [Rule("tracked", ["/b.md"])]) == text


def test_tracking_outranks_an_exception():
    text = with_rules(render(DEFAULT), [Rule("tracked", ["*.md", "!a.md"])])
    assert classify(text, "a.md") is None
    assert classify(with_rules(text, [Rule("tracked", ["*.md"])]), "a.md")


def test_tracking_the_default_pattern_replaces_the_default_rule():
    rule = Rule("tracked", ["/assets/"])
    assert parse(with_rules(render(DEFAULT), [rule]).encode()).rule == [rule]
    assert with_rules(render(DEFAULT), DEFAULT.rule) == render(DEFAULT)
    assert adopted(render(DEFAULT), DEFAULT.rule) == render(DEFAULT)


def test_presets_outrank_the_default_but_not_the_user(tmp_path):
    presets = preset_rules(tmp_path, ["ralphy"])
    by_hand = render(DEFAULT) + '[[rule]]\ntreat = "ignored"\npatterns = ["/refs/", "*.wav"]\n'
    text = adopted(by_hand, presets)
    assert classify(text, "assets/a.png").treat == "slot"
    assert classify(text, "assets/notes.txt").treat == "tracked"
    assert classify(text, "assets/uploaded/a.png").owner == "user"
    assert classify(text, "music/a.wav").treat == "ignored"
    assert text.count('"/refs/"') == 1
    assert text.splitlines()[-1].startswith("min_free_mb")
    assert adopted(text, presets) == text


def test_a_tool_that_comes_later_is_not_hidden_by_the_catch_all(tmp_path):
    text = render(DEFAULT)
    for tools in (["ralphy"], ["ralphy", "ml-ralph"]):
        text = adopted(text, preset_rules(tmp_path, tools))
    assert classify(text, ".ml-ralph/log.jsonl").treat == "log"
    assert classify(text, "assets/notes.txt").treat == "tracked"


def test_remotes_are_added_changed_and_removed():
    added = with_remote(BY_HAND, 'my "s3".x', RemoteSettings("s3://b/p", auto=True))
    assert parse(added.encode()).remotes['my "s3".x'] == RemoteSettings("s3://b/p", auto=True)
    assert added.endswith("[store]\nmin_free_mb = 5\n")
    assert without_remote(added, 'my "s3".x') == BY_HAND
    changed = with_remote(BY_HAND, "disk", RemoteSettings("/mnt/b"))
    assert 'url = "/mnt/b"  # the blue one' in changed
    with pytest.raises(NotFound):
        without_remote(BY_HAND, "other")


@pytest.mark.parametrize("pattern", ["a[", "../a", "bad\udcff"], ids=ascii)
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(Rejected, match="not a valid pattern"):
        with_rules(BY_HAND, [Rule("tracked", [pattern])])


def test_inline_tables_are_refused_rather_than_mangled():
    text = 'rule = [{treat = "log", patterns = ["a"]}]\n[store]\nmin_free_mb = 5\n'
    with pytest.raises(Rejected, match="inline"):
        with_rules(text, [Rule("tracked", ["b"])])
