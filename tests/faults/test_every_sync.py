"""Each statement that syncs, or plans a sync, is taken out in turn, and a drill must notice.

Only exceptions and hints are named here, so code may move. The statements are found in the whole
source, and a trace shows which commands run them.
"""

import ast
import gc
import importlib
import itertools
import os
import re
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType, FunctionType

import pytest
import ralph_cas_cli

import cas
from cas.store import disk
from tests.by_hand import stored_at, write

from .drills import Drill
from .faulty_disk import scratch_folder
from .scenarios import SCENARIOS, A, B, C, World

# Lower the floor only when statements were merged or deleted, never because some are not found.
FEWEST_DRILLED = 30
# A sync that matters is missed by one of the first drills, and to try them all takes minutes.
MOST_TRIED = 12
# By function, the drill to try first, where the search would come to it late. It only saves time.
LIKELIEST = {
    "replace": "first private file",
    "clear": "append to a damaged log",
    "_rewrite": "redact",
    "sync_leftovers": "recovery of repair of an edited log, cut",
    "_Session.after_crash": "recovery of repair of an edited log, cut",
}
SYNCING = re.compile(r"(^|[._])(sync|unsynced)($|[._])")


def _modules():
    for package in (cas, ralph_cas_cli):
        top = Path(package.__file__).parent
        for path in sorted(top.rglob("*.py")):
            name = ".".join((package.__name__, *path.relative_to(top).with_suffix("").parts))
            yield name.removesuffix(".__init__"), path


def _functions(node, prefix=""):
    """Functions and methods. A function inside another counts as part of the outer one."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + child.name, child
        else:
            yield from _functions(child, prefix)


def _syncs(tree):
    """Each call made for a sync, each other use of a disk sync, and each `unsynced += ...`."""
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Call(callee)) if SYNCING.search(ast.unparse(callee)):
                found.add(callee)
            case ast.Attribute(ast.Name("disk"), name) if SYNCING.search(name):
                found.add(node)
            case ast.AugAssign(target) if SYNCING.search(ast.unparse(target)):
                found.add(node)
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


@dataclass(frozen=True)
class Site:
    module: str
    path: str
    function: str
    index: int
    line: int

    def __str__(self):
        return f"{self.module.removeprefix('cas.')}.{self.function}-{self.index}"


SITES = [
    Site(module, str(path), name, index, node.lineno)
    for module, path in _modules()
    for name, function in _functions(ast.parse(path.read_text()))
    for index, node in enumerate(_syncs(function))
]


def _take_out(site, monkeypatch):
    tree = ast.parse(Path(site.path).read_text())
    doomed = _syncs(dict(_functions(tree))[site.function])[site.index]

    class Remover(ast.NodeTransformer):
        def visit(self, node):
            if node is not doomed:
                return self.generic_visit(node)
            if isinstance(node, ast.AugAssign):
                return ast.Expr(node.value)
            return ast.parse("lambda *_, **__: None", mode="eval").body

    code = compile(ast.fix_missing_locations(Remover().visit(tree)), site.path, "exec")
    for part in site.function.split("."):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == part)
    importlib.import_module(site.module)
    # A decorator or a property may hide the function, so it is looked up by its code.
    gc.unfreeze()  # An earlier test may have run code that hides objects from the collector.
    (function,) = (
        each
        for each in gc.get_objects()
        if type(each) is FunctionType
        and (each.__code__.co_filename, each.__code__.co_qualname) == (site.path, site.function)
    )
    monkeypatch.setattr(function, "__code__", code)


def _tracing(command, reached):
    """Wrap `command` so that it adds each site that it runs to the set `reached`."""
    lines = defaultdict(lambda: defaultdict(set))
    for site in SITES:
        lines[site.path][site.line].add(site)

    def trace(frame, event, _):
        if sites := lines.get(frame.f_code.co_filename):
            reached.update(sites.get(frame.f_lineno, ()))
            return trace
        return None

    def traced(world):
        before = sys.gettrace(), threading.gettrace()
        sys.settrace(trace)
        threading.settrace(trace)
        try:
            return command(world)
        finally:
            sys.settrace(before[0])
            threading.settrace(before[1])

    return traced


def _push_clone_and_pull(w):
    w.put(A, B)
    w.log("first")
    w.save("notes/plan.md", b"a plan")
    w.save(".ralphrc", b"never pushed")
    w.project.track(["notes/**", ".ralphrc"])
    w.project.push(remote := f"{w.base}/remote")
    (clone := cas.Project(f"{w.base}/new/clone", warn=lambda text: None)).clone(remote)
    w.save("notes/plan.md", A)
    w.project.snapshot()
    w.put(C)
    w.project.purge("s@v2", yes=True)
    w.project.push(remote)
    # A pull that was killed may have left content which this one need not fetch.
    write(clone.root, {stored_at(clone.root, C).relative_to(clone.root): C})
    clone.pull(remote)
    for check in (False, True):  # Neither has anything to send.
        w.project.push(remote, check=check)


def _push_a_redaction(w):
    secret = "made-up-7Qx2-Lm9v-Rt4z"
    w.put(secret.encode(), A)
    w.project.push(remote := f"{w.base}/remote")
    w.project.redact(secret, yes=True)
    w.project.push(remote)


def _install_hooks(w):
    w.put(A)
    w.project.install_hooks()


def _put_many_files(w):
    write(Path(w.base), {f"sources/many/{number}.png": b"%d" % number for number in range(1100)})
    w.put_source("many", None)


def _narrow_a_mode(w):
    notes = w.save("notes.md", A)
    w.project.track("notes.md")
    notes.chmod(0o600)
    w.log("first")
    for log in w.root.glob("logs/*"):
        log.chmod(0o600)
    w.project.snapshot()


# A sync that these commands run, and no scenario does, is excused. Remotes and hooks have none.
# The extra syncs of a large put only start the disk early. The model of a power loss keeps every
# chmod, so it cannot miss the sync of a mode. The last two tests here cover those.
# A redaction runs the sync in `bring_pulled` too, but has synced that folder already by then.
EXCUSED_FUNCTIONS = ("Plan._shape", "set_back", "bring_pulled")
NOT_DRILLED = (
    _push_clone_and_pull,
    _push_a_redaction,
    _install_hooks,
    _put_many_files,
    _narrow_a_mode,
)


@dataclass
class Survey:
    reached: dict  # The sites that each scenario runs when nothing fails.
    steps: dict  # The steps that it then takes.
    excused: set


@pytest.fixture(scope="module")
def survey():
    reached, steps, undrilled = defaultdict(set), {}, set()
    for name, scenario in SCENARIOS.items():
        with scratch_folder() as folder:
            traced = replace(scenario, act=_tracing(scenario.act, reached[name]))
            steps[name] = Drill(traced, os.path.realpath(folder)).steps
    for command in NOT_DRILLED:
        with scratch_folder() as folder:
            os.mkdir(f"{folder}/project")
            _tracing(command, undrilled)(World(os.path.realpath(folder), None))
    by_name = {site for site in SITES if site.function in EXCUSED_FUNCTIONS}
    return Survey(reached, steps, undrilled.difference(*reached.values()) | by_name)


def _drills(site, survey, base):
    """A drill of each scenario that runs the site. Those that lose a step with it come first."""
    later = []
    # Only a new store needs some of the syncs that every writer makes. The shortest come next.
    first = LIKELIEST.get(site.function), "first put"

    def rank(name):
        return *(name != each for each in first), len(survey.steps[name])

    for name in sorted(SCENARIOS, key=rank):
        if site in survey.reached[name]:
            drill = Drill(SCENARIOS[name], base)
            if name == first[0] or len(drill.steps) < len(survey.steps[name]):
                yield drill
            else:
                later.append(drill)
    yield from later


def _fails(drill):
    try:
        drill.cut_power_at_each_step()
        drill.fail_each_step("crash")
    except (AssertionError, ValueError, cas.CasError):
        return True
    return False


# Their syncs are missed only once the project is deleted, so the shelter's own drills take them.
SHELTERS = ("cas.store.shelter", "cas.store.identity", "cas.reconcile.comeback")
OUTSIDE_THE_SHELTER = [
    site for site in SITES if site.module not in SHELTERS or site.function == "mark_rebuilding"
]


@pytest.mark.parametrize("site", OUTSIDE_THE_SHELTER, ids=str)
def test_no_sync_can_go_unless_it_is_excused(site, survey, base, monkeypatch):
    _take_out(site, monkeypatch)
    drills = itertools.islice(_drills(site, survey, base), MOST_TRIED)
    assert site in survey.excused or any(map(_fails, drills)), (
        f"no short drill misses the sync at {site.path}:{site.line}: add one, or delete the sync"
    )


def test_the_drilled_syncs_do_not_dwindle(survey):
    assert len(set(SITES) - survey.excused) >= FEWEST_DRILLED, sorted(map(str, survey.excused))


def test_no_sync_is_made_where_the_search_cannot_see_it():
    """A drill replaces the steps of `disk`, so all others must call them as `disk.sync(...)`."""
    hidden = re.compile(r"\bos\.(f|fdata)?sync\b|\bsyncfs\b|\bdisk import .*\bsync|\bdisk as ")
    for module, path in _modules():
        text = path.read_text()
        assert module == disk.__name__ or not hidden.search(text), module
        assert len(_syncs(ast.parse(text))) == sum(site.module == module for site in SITES), module


def _watch(monkeypatch, *names):
    """A list that gets the name and the path of each such step."""
    steps = []

    def watched(name, step):
        return lambda path, *rest: (steps.append((name, path)), step(path, *rest))[1]

    for name in names:
        monkeypatch.setattr(disk, name, watched(name, getattr(disk, name)))
    return steps


@pytest.mark.parametrize("name", ["bin/run.sh", "bin"])
def test_a_mode_that_an_undo_sets_is_synced(project, monkeypatch, name):
    write(project.root, {"bin/run.sh": "true"})
    project.adopt()
    (changed := project.root / name).chmod(0o775)
    project.snapshot()
    steps = _watch(monkeypatch, "set_mode", "sync")

    project.undo()

    assert ("sync", str(changed)) in steps[steps.index(("set_mode", str(changed))) :]


def test_a_narrowed_copy_is_synced_before_the_commit_that_records_it(project, monkeypatch):
    (notes := project.root / "notes.md").write_text("private")
    project.track("notes.md")
    notes.chmod(0o600)
    steps = _watch(monkeypatch, "set_mode", "sync", "append")
    project.snapshot()

    (copy,) = (path for name, path in steps if name == "set_mode")
    commit = next(at for at, (name, _) in enumerate(steps) if name == "append")
    assert ("sync", copy) in steps[steps.index(("set_mode", copy)) : commit]
