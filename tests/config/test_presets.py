import json
from collections import Counter
from dataclasses import replace

import pytest

from cas.capture.presets import detect, preset_rules
from cas.reconcile.rules import Rules
from cas.reconcile.walk import walk
from cas.store.config import DEFAULT, parse, render

from .editing import adopted


@pytest.mark.parametrize(
    ("name", "tool", "counts"),
    [
        ("ralphy-metal", "ralphy", {"slot": 25, "log": 3, "tracked": 47}),
        ("ralphy-current", "ralphy", {"slot": 6, "log": 3, "tracked": 3}),
        ("ralphy-documented", "ralphy", {"slot": 6, "log": 3, "tracked": 1}),
        ("ralphy-spring", "ralphy", {"slot": 4, "tracked": 2}),
        ("ml-ralph", "ml-ralph", {"log": 1, "tracked": 9}),
        ("ralph-loop", "ralph-claude-code", {"log": 1, "tracked": 6}),
    ],
)
def test_samples(sample, name, tool, counts):
    root = str(sample(name))
    assert detect(root) == [tool]
    text = adopted(render(DEFAULT), preset_rules(root, [tool]))
    found = walk(root, Rules(parse(text.encode())))
    assert Counter(rule.treat for rule, _ in found.files.values()) == counts
    assert found.skipped == []


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("assets/images/A.PNG", "slot agent"),
        ("assets/uploaded/a.png", "tracked user"),
        ("keyframes/manifest.json", "tracked agent"),
        ("render/a.raw.mp4", "ignored agent"),
        ("assets/raw-frames/1.png", "ignored agent"),
        ("BRIEF.md", "tracked user"),
        ("notes.md", "tracked shared"),
        ("postmortem/notes.md", "tracked agent"),
        ("scenario.json", "tracked shared required"),
        (".ml-ralph/log.jsonl", "log agent"),
        (".ml-ralph/RALPH.md", "tracked user required"),
        ("outputs/holdout/labels.csv", "ignored agent"),
        ("data/train.csv", "tracked agent"),
        (".ralph/logs/metrics.jsonl", "log agent"),
        (".ralph/logs/ralph.log", "tracked agent"),
        (".ralph/.call_count", "tracked agent"),
        (".ralphrc", "tracked user required"),
    ],
)
def test_three_tools_in_one_folder(tmp_path, path, expected):
    rules = preset_rules(tmp_path, ["ralphy", "ml-ralph", "ralph-claude-code"])
    rule = Rules(replace(DEFAULT, rule=rules)).classify(path)
    assert f"{rule.treat} {rule.owner}" + " required" * rule.required == expected


@pytest.mark.parametrize(
    ("manifest", "tools"),
    [
        ({"version": 1, "project_id": "p", "slots": {"a": {}}, "cas": {}}, []),
        ({"slots": {"a": {"path": "/a"}}, "cas": {}}, ["ralphy"]),
        ({"assets": [], "slots": {}, "cas": {}}, ["ralphy"]),
        ({"version": 1, "project_id": "p", "slots": {}}, ["ralphy"]),
        ([], []),
    ],
)
def test_only_another_tools_manifest_means_ralphy(tmp_path, manifest, tools):
    (tmp_path / "asset-manifest.json").write_text(json.dumps(manifest), "utf-8-sig")
    assert detect(str(tmp_path)) == tools


def test_a_plain_folder_gets_the_default_rule(tmp_path):
    (tmp_path / ".ralph").mkdir()
    assert preset_rules(str(tmp_path), detect(str(tmp_path))) == DEFAULT.rule
