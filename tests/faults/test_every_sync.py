"""Each statement that syncs, or plans a sync, is taken out in turn, and a drill must notice."""

import ast
import importlib
import inspect
import re
from functools import reduce
from pathlib import Path
from types import CodeType

import pytest

import cas
from cas.store import disk

from .drills import Drill
from .scenarios import SCENARIOS

PACKAGE = Path(cas.__file__).parent
LAYERS = ("store", "reconcile", "slots", "logs", "capture")
# The steps of a pull, and the editing of Claude Code's settings, have no scenario here.
# Nor has staging, whose syncs only start the disk early, or narrowing, as the model of a power
# loss keeps every chmod; the last test here covers that one.
NOT_DRILLED = ("incoming", "hooks", "staging", "narrowing")
SYNCING = re.compile(r"(^|[._])(sync|unsynced)($|[._])")
# Where to look first, by function. It only saves time: every scenario is tried if need be.
LIKELY = {
    "append.append": ["append without journals"],
    "config_file.put_back": ["track"],
    "disk.replace": ["put --log after cp -al"],
    "disk.sync_many": ["put of a large batch"],
    "journal.mend": ["first append"],
    "log_repair.rewrite": ["repair of an edited log"],
    "log_repair.seal_found": ["accept of a rewritten log"],
    "log_repair.sync_log": ["first append"],
    "pending.clear": ["purge"],
    "plan.Plan._copy": ["put without hard links"],
    "plan.Plan.install": ["snapshot of unsynced files"],
    "plan.Plan.swap": ["put with another extension", "repair of copies"],
    "repair._mark_if_vault_alone": ["repair from the vault alone"],
    "sealing._land": ["append"],
    "settle._settle_content": ["append that names an unsynced take"],
    "transaction.Transaction.private_copy": ["restore of an edited file"],
}


def _functions(node, prefix=""):
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child


def _syncs(function):
    calls = (n for n in ast.walk(function) if isinstance(n, ast.Expr))
    found = (n for n in calls if isinstance(n.value, ast.Call) and SYNCING.search(_callee(n.value)))
    return sorted(found, key=lambda node: node.lineno)


def _callee(call):
    return ast.unparse(call.func)


def _sites():
    for path in sorted(path for layer in LAYERS for path in (PACKAGE / layer).glob("*.py")):
        if path.stem.startswith(NOT_DRILLED):
            continue
        for name, function in _functions(ast.parse(path.read_text())):
            for index in range(len(_syncs(function))):
                yield pytest.param(path, name, index, id=f"{path.stem}.{name}-{index}")


def _take_out(path, name, index, monkeypatch):
    tree = ast.parse(path.read_text())
    statement = _syncs(dict(_functions(tree))[name])[index]
    statement.value = ast.copy_location(ast.Constant(None), statement)
    code = compile(tree, path, "exec")
    for part in name.split("."):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == part)
    module = importlib.import_module(f"cas.{path.parent.name}.{path.stem}")
    function = inspect.unwrap(reduce(getattr, name.split("."), module))
    monkeypatch.setattr(function, "__code__", code)


def _noticed_by(names, base):
    for name in names:
        drill = Drill(SCENARIOS[name], base)
        try:
            drill.cut_power_at_each_step()
            drill.fail_each_step("crash")
        except (AssertionError, ValueError, cas.CasError):
            return name
    return None


@pytest.mark.parametrize(("path", "name", "index"), list(_sites()))
def test_no_sync_can_go(path, name, index, base, monkeypatch):
    _take_out(path, name, index, monkeypatch)
    likely = LIKELY.get(f"{path.stem}.{name}", ())
    order = sorted(SCENARIOS, key=lambda scenario: scenario not in likely)
    assert _noticed_by(order, base), "no drill misses this sync: add one that does, or delete it"


def test_a_narrowed_copy_is_synced_before_the_commit_that_records_it(project, monkeypatch):
    (notes := project.root / "notes.md").write_text("private")
    project.track("notes.md")
    notes.chmod(0o600)
    steps = []

    def watched(name, step):
        return lambda path, *rest: (steps.append((name, path)), step(path, *rest))[1]

    for name in ("set_mode", "sync", "append"):
        monkeypatch.setattr(disk, name, watched(name, getattr(disk, name)))
    project.snapshot()

    (copy,) = (path for name, path in steps if name == "set_mode")
    commit = next(at for at, (name, _) in enumerate(steps) if name == "append")
    assert ("sync", copy) in steps[steps.index(("set_mode", copy)) : commit]
