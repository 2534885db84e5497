from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from cas.model.patterns import literal
from cas.model.settings import Rule
from cas.reconcile.rules import Rules
from cas.reconcile.secrets import never_captured
from cas.store.config import DEFAULT


def rules_of(*rules):
    return Rules(replace(DEFAULT, rule=list(rules)))


def tracking(*patterns):
    return rules_of(Rule("tracked", list(patterns)))


paths = st.lists(st.sampled_from(["a", "b", "ab", "a.md", "*"]), min_size=1, max_size=4)
globs = st.sampled_from(["a", "b", "*", "**", "a*", "?", "*.md", "[ab]", "[!a]*", r"\*"])
patterns = st.builds(
    lambda start, parts, end: start + "/".join(parts) + end,
    st.sampled_from(["", "/"]),
    st.lists(globs, min_size=1, max_size=3),
    st.sampled_from(["", "/", " "]),
    # For `a/**/`, git wants a folder below `a` and pathspec does not.
).filter(lambda pattern: not pattern.endswith("**/"))


@settings(deadline=None, max_examples=400)
@given(patterns, st.lists(paths.map("/".join), max_size=10))
def test_patterns_mean_what_they_do_in_gitignore(pattern, files):
    rules, spec = tracking(pattern), GitIgnoreSpec.from_lines([pattern])
    for path in files:
        assert bool(rules.classify(path)) == spec.match_file(path), path


some_rules = st.builds(
    Rule,
    st.sampled_from(["tracked", "ignored"]),
    st.lists(patterns | patterns.map("!{}".format), min_size=1, max_size=3),
)


@settings(deadline=None, max_examples=300)
@given(st.lists(some_rules, min_size=1, max_size=3), st.lists(paths, min_size=5, max_size=10))
def test_no_folder_that_holds_a_kept_file_is_pruned(config, files):
    rules = rules_of(*config)
    for names in files:
        rule = rules.classify("/".join(names))
        if rule and rule.treat != "ignored":
            assert all(rules.may_hold("/".join(names[:depth])) for depth in range(len(names)))


@pytest.mark.parametrize(
    "path", ["a[1].png", "#a", "!a", "x/a*", "a ", "a\\b", "a\\", "a\nb", "**"]
)
def test_a_literal_matches_only_its_path(path):
    rules = tracking(literal(path))
    assert rules.classify(path)
    assert not any(map(rules.classify, ["a1.png", "x/ab", "a", f"deep/{path}"]))


def test_the_first_rule_wins_and_an_exception_falls_through():
    first, second = Rule("log", ["*.jsonl", "!b.jsonl"]), Rule("tracked", ["/a.jsonl", "/b.jsonl"])
    rules = rules_of(first, second)
    assert [rules.classify(f"{name}.jsonl") for name in "ab"] == [first, second]


@pytest.mark.parametrize(
    "path",
    """.env a/.ENV.local k.PEM a.key my-secrets.json Credentials.json credentials/a .mcp.json
    a/.claude/settings.local.json .git/HEAD a/.git a/node_modules/b/c .venv/a venv/a __pycache__/a
    .cache/a .DS_Store a.tmp .ralph-cas/config.toml a/.ralph-cas/b asset-manifest.json
    ../a /etc/passwd""".split(),  # noqa: SIM905
)
def test_broad_patterns_leave_secrets_out(path):
    assert never_captured(path)
    assert tracking("*").classify(path) is None


@pytest.mark.parametrize("path", ["venv", "a/asset-manifest.json", "settings.local.json", "a.keys"])
def test_look_alikes_are_kept(path):
    assert not never_captured(path)
    assert tracking("*").classify(path)


@pytest.mark.parametrize(
    ("pattern", "path", "kept"),
    [
        (".env", "a/.env", True),
        ("*.pem", "a/k.pem", True),
        ("*.pem", "node_modules/k.pem", False),
        ("config/", "config/.env", False),
        (".cache/x/", ".cache/x/a", True),
        (".cache/x/", ".cache/x/.env", False),
        ("/.env/", ".env/.env", False),
        (".claude/", ".claude/settings.local.json", False),
        (".claude/settings.local.json", ".claude/settings.local.json", True),
        (".git/", ".git/HEAD", False),
        (".ralph-cas/", ".ralph-cas/config.toml", False),
        ("/asset-manifest.json", "asset-manifest.json", False),
    ],
)
def test_a_secret_is_kept_only_by_a_pattern_that_names_it(pattern, path, kept):
    assert bool(tracking(pattern).classify(path)) == kept
    assert bool(tracking(pattern, "*").classify(path)) == kept


def test_folders_that_cannot_hold_anything_are_pruned():
    assert not any(map(Rules(DEFAULT).may_hold, ["src", "src/assets", "assets/node_modules"]))
    rules = rules_of(Rule("ignored", ["/data/", "/out/**"]), Rule("tracked", ["*"]))
    assert not any(map(rules.may_hold, ["data", "out", "a/node_modules", ".git", ".ralph-cas"]))
    assert all(map(rules.may_hold, ["", "a/data"]))
