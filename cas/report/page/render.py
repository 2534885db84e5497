"""Writing the page. It is self-contained, and its security policy blocks all requests."""

import base64
import hashlib
import os
import re
import shlex
from datetime import datetime
from importlib.resources import files as package_files

from msgspec import Struct
from msgspec.structs import replace

from ...model.errors import Rejected
from ...model.names import split_extension
from ...model.state import State
from ...model.text import counted, human_size, printable, shortened
from ...reconcile.rebuildable import AUDIT_SIGNATURE, is_audit_page
from ...slots.get import is_the_stores
from ...slots.lookup import project_relative
from ...store import disk, files, history
from ...store.handle import Progress, Store
from ...tools.formats.ml_ralph_log import Score, ranked
from .. import wording
from ..audit import Audit, VersionedFile, audit
from ..audit_text import outline, summary
from ..chronology_text import line_of
from ..cost import Cost
from ..secrets import hidden_digests, without_secrets
from ..versions import VersionView
from .previews import Content, Preview, previews

_MOST_BARS = 8
_LONGEST_TEXT = 100_000


class Bar(Struct, frozen=True):
    name: str
    amount: str
    percent: float


class Point(Struct, frozen=True):
    """A score on the curve. Places are in percent, from the top left corner."""

    x: float
    y: float
    score: Score


class Curve(Struct, frozen=True):
    points: list[Point]
    record: list[Point]  # Each score that was the best so far.
    low: float
    high: float
    baseline_y: float | None


def audit_with_page(
    store: Store, since: datetime | None, progress: Progress | None, path: str
) -> Audit:
    _check_destination(store, path)  # A bad path is refused before the long part.
    report = audit(store, since, progress)
    _write_page(store, report, path)
    return report


def _check_destination(store: Store, path: str) -> str:
    """Return the real path. Only an earlier page or an empty file is ever replaced."""
    if "\0" in path or os.path.isdir(path or ".") or path.endswith("/"):
        raise Rejected(f"'{path}' is not a file's name; give one such as audit.html")
    real = os.path.realpath(path)
    inside = project_relative(store, real)
    if inside and is_the_stores(history.load(store.root).state, inside):
        raise Rejected(f"{path} is kept by the store; write the page elsewhere")
    status = files.status_of(real)
    if status and not (files.is_file(status) and (not status.st_size or is_audit_page(real))):
        raise Rejected(f"{path} exists and is not an audit page; remove it, or use another name")
    return real


def _write_page(store: Store, audit: Audit, path: str) -> None:
    import jinja2

    real = _check_destination(store, path)
    state = history.load(store.root).state
    sheet = [replace(takes, versions=_without_copies(takes.versions)) for takes in audit.slots]
    contents, mode = _contents(store, state, sheet)
    shown = previews(store.root, os.path.dirname(real), list(dict.fromkeys(contents.values())))
    texts = [content for content, preview in shown.items() if preview.kind == "text"]
    masked = without_secrets(store.root, [shown[content].source for content in texts])
    shown |= {content: Preview("text", text) for content, text in zip(texts, masked, strict=True)}
    style, script, template = (
        package_files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.css", "page.js", "page.html.j2")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    for helper in (counted, human_size, wording.moment, wording.one_line, whole_text):
        environment.filters[helper.__name__] = helper
    page = environment.from_string(template).render(
        audit=audit,
        sheet=sheet,
        summary=summary(audit),
        curve=_curve(audit),
        sections=outline(audit),
        charts={by: _bars(cost) for by, cost in audit.spend.items() if cost.total_usd > 0},
        previews={key: shown.get(content) for key, content in contents.items()},
        linked=sum(preview.is_linked for preview in shown.values()),
        wording=wording,
        command=command,
        line_of=line_of,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    disk.make_folders(os.path.dirname(real))
    disk.replace(real, [AUDIT_SIGNATURE, page.encode()], mode)


def whole_text(text: str) -> str:
    """With its lines and tabs, and no other control character."""
    lines = shortened(text, _LONGEST_TEXT).splitlines()
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def _without_copies(versions: list[VersionView]) -> list[VersionView]:
    """A take has one card, which stands for the copies that promotions and restores made too."""
    cards: dict[int, VersionView] = {}
    for view in versions:
        take = cards.get(view.copy_of or 0)
        if take is None or take.purged:
            cards[view.version] = view
        elif not view.purged:
            cards[take.version] = replace(
                take,
                current=take.current or view.current,
                tags=take.tags + view.tags,
                damage=take.damage or view.damage,
            )
    return list(cards.values())


def command(takes: VersionedFile, version: VersionView) -> str:
    """The command that makes this version current, quoted so that any name is safe in a shell."""
    is_slot = takes.type == "slot"
    # With @=, the number is the version's own, whatever the .vN file of that number holds.
    name = f"{takes.name}@=v{version.version}" if is_slot else takes.name
    word = shlex.quote(name)
    if not name.isprintable():
        word = "$'" + "".join(f"\\x{byte:02x}" for byte in name.encode()) + "'"
    if is_slot:
        return f"ralph-cas promote {'-- ' * name.startswith('-')}{word}"
    return f"ralph-cas restore --at v{version.version} {'./' * name.startswith('-')}{word}"


def _contents(
    store: Store, state: State, sheet: list[VersionedFile]
) -> tuple[dict[tuple[str, str], Content], int]:
    """The content that may be previewed, current takes first, and the page's file mode.

    The page is as private as the most private file in it.
    """
    private = hidden_digests(store.root, state)
    pairs = [(takes, view) for takes in sheet for view in takes.versions]
    contents, mode = {}, 0o666
    for takes, view in sorted(pairs, key=lambda pair: not pair[1].current):
        series = (state.slots if takes.type == "slot" else state.files).get(takes.name)
        version = series.find(view.version) if series else None
        is_lost = view.damage and view.damage.kind == "lost"
        if version and not (version.purged or view.thinned or is_lost or version.blake3 in private):
            ext = (version.ext or split_extension(takes.path)[1]).lower()
            contents[takes.type, view.ref] = Content(version.blake3, ext, version.size)
            mode &= version.mode | 0o600
    return contents, mode


def _bars(cost: Cost) -> list[Bar]:
    groups = sorted(cost.groups, key=lambda group: -group.total_usd)
    if cost.by == "outcome" or (cost.by == "round" and len(groups) <= _MOST_BARS):
        groups = cost.groups
    named = [(wording.group_name(cost, g), wording.sum_of(g), g.total_usd) for g in groups]
    if cost.by == "round":  # A narrow chart cuts a name's end off, so the time goes there.
        named = [
            (", ".join(reversed(re.split("(?<=Z) ", name))), text, usd) for name, text, usd in named
        ]
    if len(named) > _MOST_BARS:
        rest = named[_MOST_BARS - 1 :]
        total = cost.total_usd - sum(amount for _, _, amount in named[: _MOST_BARS - 1])
        named[_MOST_BARS - 1 :] = [(counted(len(rest), "other"), wording.dollars(total), total)]
    longest = max(amount for _, _, amount in named)
    return [Bar(name, text, max(float(amount / longest) * 100, 0)) for name, text, amount in named]


def _curve(audit: Audit) -> Curve | None:
    """The scores in the order in which they were made."""
    scored = [(score, score.mean) for score in audit.scores if score.mean is not None]
    if len(scored) < 2:
        return None
    baseline = audit.objective.baseline
    values = [mean for _, mean in scored] + ([] if baseline is None else [baseline])
    low, high = min(values), max(values)

    def height(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2) if high > low else 50

    points = [
        Point(round(100 * at / (len(scored) - 1), 2), height(mean), score)
        for at, (score, mean) in enumerate(scored)
    ]
    places = {score.line: at for at, score in enumerate(ranked(audit.scores, audit.objective))}
    record: list[Point] = []
    for point in (point for point in points if point.score.line in places):
        if not record or places[point.score.line] < places[record[-1].score.line]:
            record.append(point)
    return Curve(points, record, low, high, None if baseline is None else height(baseline))
