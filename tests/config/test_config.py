import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cas.model.errors import Rejected
from cas.model.patterns import literal
from cas.model.settings import RemoteSettings, Rule, Settings, StoreSettings
from cas.store.config import DEFAULT, parse, render

STORE = "[store]\nmin_free_mb = 1\n"
FULL = replace(
    DEFAULT,
    rule=[*DEFAULT.rule, Rule("tracked", ["/plan.md", "сцена/"], "user", required=True)],
    remotes={"backup": RemoteSettings("/mnt/b", auto=True)},
)


def mistakes(data):
    with pytest.raises(Rejected) as caught:
        parse(data if isinstance(data, bytes) else data.encode())
    lines = [str(caught.value), *getattr(caught.value, "__notes__", [])]
    return [line.removeprefix(".ralph-cas/config.toml: ") for line in lines]


names = st.text(st.characters(codec="utf-8", exclude_characters="/."), min_size=1)
rules = st.builds(
    Rule,
    st.sampled_from(["slot", "tracked", "log", "ignored"]),
    st.lists(names.map(literal)),
    st.sampled_from(["user", "agent", "shared"]),
    st.booleans(),
    st.booleans(),
)
remotes = st.dictionaries(names, st.builds(RemoteSettings, names.map("/{}".format), st.booleans()))
stores = st.builds(StoreSettings, st.integers(0, 10**9), st.booleans())


@settings(deadline=None, max_examples=50)
@given(st.builds(Settings, stores, st.lists(rules, max_size=3), remotes))
def test_what_is_rendered_reads_back(config):
    assert parse(render(config).encode()) == config


def test_a_bom_crlf_and_no_last_newline_change_nothing():
    assert parse(render(FULL).rstrip().replace("\n", "\r\n").encode("utf-8-sig")) == FULL


def test_a_cut_file_is_never_taken_for_an_edit():
    data = render(FULL).encode()
    for length in range(data.index(b"[[rule]]"), data.index(b"1024") + len(b"1024")):
        assert mistakes(data[:length])
    assert mistakes(b"")[0].startswith("store: missing")


def test_every_mistake_is_named_by_key_without_its_value():
    text = """
    [[rule]]
    treat = "slot"
    patterns = ["ok", "a[", "../up", 'a\\b', "", "[z-a]", 3]
    [[rule]]
    treat = "log"
    patterns = "hunter2"
    owner = "hunter2"
    required = "true"
    colour = 1
    [remotes."my disk"]
    auto = 2026-01-01
    [store]
    min_free_mb = 1.5
    """
    found = mistakes(text)
    assert "rule[1].owner: expected user, agent or shared" in found
    assert "rule[1].colour: unknown key" in found
    assert {line.partition(": ")[0] for line in found} == {
        *(f"rule[0].patterns[{place}]" for place in range(1, 7)),
        *(f"rule[1].{key}" for key in ("patterns", "owner", "required", "colour")),
        'remotes."my disk".url',
        'remotes."my disk".auto',
        "store.min_free_mb",
    }
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (STORE.encode("utf-16"), "UTF-8"),
        ("[store\n", "line 1"),
        ("[store]\nmin_free_mb = -1\n", "from 0"),
        ("[store]\nmin_free_mb = true\n", "whole number"),
        ("[store]\nmin_free_mb = nan\n", "whole number"),
        ("[rule]\n" + STORE, "double brackets"),
        ("[remotes.a]\nurl = ''\n" + STORE, "remotes.a.url"),
        ("a = " + "[" * 5000, "nested"),
        ("#" * (2 << 20), "larger"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    assert cause in mistakes(data)[0]


def test_rendering_and_walking_with_presets_load_no_slow_library(tmp_path):
    program = """
import sys, dataclasses
from cas.capture.presets import preset_rules
from cas.reconcile.rules import Rules
from cas.reconcile.walk import walk
from cas.store.config import DEFAULT, render
render(DEFAULT)
rules = preset_rules(".", ["ralphy", "ml-ralph", "ralph-claude-code"]) + DEFAULT.rule
walk(".", Rules(dataclasses.replace(DEFAULT, rule=rules)))
print({"pydantic", "tomlkit", "tomllib", "pathspec"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"set()\n"
