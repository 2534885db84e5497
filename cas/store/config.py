"""config.toml, from text to Settings and back."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..model.errors import Rejected
from ..model.patterns import split_pattern
from ..model.settings import RemoteSettings, Rule, Settings, StoreSettings
from . import git
from .layout import CONFIG

MAX_CONFIG_BYTES = 1 << 20
MAX_FREE_MB = 1 << 40
MAX_HISTORY_GB = 10**9
ADOPTED_BUDGET_GB = 20.0
_MISTAKES_SHOWN = 20
_LINE_WIDTH = 100

DEFAULT_RULE = Rule("slot", ["/assets/"])
DEFAULT = Settings(StoreSettings(min_free_mb=1024), [DEFAULT_RULE])
# What `adopt` makes of the default rule outside git, where every other file is tracked anyway.
MEDIA_RULE = Rule("slot", ["/assets/"], media_only=True)
# In git, a slot's .vN names and its manifest would show up as changes that nobody asked for.
DEFAULT_IN_GIT = Settings(DEFAULT.store, [Rule("tracked", ["/assets/"])])
KEEPING_EVERYTHING = "keep_everything = true  # track the files that no rule matches\n"

_HEADER = """\
# What ralph-cas keeps. The first rule that matches a file decides.
#   treat       slot (numbered versions), tracked (a history), log (append-only) or ignored
#   patterns    as in .gitignore; a leading / is the project's root
#   owner       user, agent (the default) or shared; `run --guard` undoes changes to the user's
#   required    true if the file's absence is a problem, once it has been recorded
#   media_only  true to match only pictures, video and sound
#   keep_last   how many of a tracked file's latest states to keep; earlier ones are thinned
# Secrets such as .env and *.pem are kept only by a pattern that names them.
"""

_EXPECTED = {
    "missing": "missing",
    "unexpected_keyword_argument": "unknown key",
    "bool_type": "expected true or false",
    "int_type": "expected a whole number",
    "float_type": "expected a number",
    "string_type": "expected text in quotes",
    "list_type": "expected a list in [ ]",
    "dict_type": "expected a table",
    "dataclass_type": "expected a table",
}


def default_for(root: str) -> Settings:
    """Those of a store that a command other than `adopt` starts."""
    return DEFAULT_IN_GIT if git.top_of(root) else DEFAULT


def parse(data: bytes) -> Settings:
    from pydantic import TypeAdapter, ValidationError

    document = _read_toml(data)
    try:
        # In strict mode, pydantic builds dataclasses only from JSON. No key takes a date.
        as_json = json.dumps(document, default=lambda _date: None)
        settings = TypeAdapter(Settings).validate_json(as_json, strict=True, extra="forbid")
    except RecursionError:
        raise _invalid("its tables are nested too deeply") from None
    except ValidationError as error:
        raise _invalid(*map(_worded, error.errors()), *_bad_patterns(document)) from None
    if mistakes := [*_bad_patterns(document), *_bad_values(settings)]:
        raise _invalid(*mistakes)
    if re.search(rb"(?m)^min_free_mb *= *\d+\Z", data):
        raise _invalid("store.min_free_mb: the number may be cut short; end its line")
    return settings


def render(settings: Settings) -> str:
    store = (
        "# Keep this table last: it shows that the file is whole.\n"
        "[store]\n"
        f"{KEEPING_EVERYTHING * settings.store.keep_everything}"
        f"{render_budget(settings.store)}"
        f"push_secrets = {_toml(settings.store.push_secrets)}  # true to push .ralphrc too\n"
        f"min_free_mb = {settings.store.min_free_mb}  # capture pauses below this much free disk\n"
    )
    remotes = (render_remote(name, remote) for name, remote in settings.remotes.items())
    return "\n".join([_HEADER, *map(render_rule, settings.rule), *remotes, store])


def render_budget(store: StoreSettings) -> str:
    if store.max_history_gb is None:
        return ""
    number = repr(store.max_history_gb).removesuffix(".0")
    return f"max_history_gb = {number}  # over this, in-between states of files are thinned\n"


def render_rule(rule: Rule) -> str:
    patterns = f"patterns = {_toml(rule.patterns)}"
    if len(patterns) > _LINE_WIDTH:
        patterns = "\n".join(["patterns = [", *(f"    {_toml(p)}," for p in rule.patterns), "]"])
    plain = Rule(rule.treat, rule.patterns)
    options = [
        f"{key} = {_toml(getattr(rule, key))}"
        for key in ("owner", "required", "media_only", "keep_last")
        if getattr(rule, key) != getattr(plain, key)
    ]
    return "\n".join(["[[rule]]", f"treat = {_toml(rule.treat)}", *options, patterns, ""])


def render_remote(name: str, remote: RemoteSettings) -> str:
    table = f"[remotes.{_key(name)}]\nurl = {_toml(remote.url)}\nauto = {_toml(remote.auto)}\n"
    return table + "everything = true\n" * remote.everything


def _toml(value: str | bool | list[str]) -> str:
    # JSON spells these as TOML does, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _read_toml(data: bytes) -> dict[str, Any]:
    import tomllib

    if len(data) > MAX_CONFIG_BYTES:
        raise _invalid(f"it is larger than {MAX_CONFIG_BYTES >> 20} MiB")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise _invalid("it is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise _invalid("its values are nested too deeply") from None
    except ValueError as error:
        raise _invalid(f"it is not TOML: {error}") from None


def _worded(error: Mapping[str, Any]) -> str:
    """pydantic's own messages quote the input, which may be a secret."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{_key(step)}" for step in error["loc"])
    key = "".join(steps).removeprefix(".") or "(file)"
    if error["type"] == "literal_error":
        return f"{key}: expected " + str(error["ctx"]["expected"]).replace("'", "")
    if (key, error["type"]) == ("store", "missing"):
        return "store: missing; the file must end with a [store] table that sets min_free_mb"
    if (key, error["type"]) == ("rule", "list_type"):
        return "rule: expected [[rule]] tables, with double brackets"
    return f"{key}: {_EXPECTED.get(error['type'], 'not a valid value')}"


def _bad_patterns(document: dict[str, Any]) -> Iterator[str]:
    """Reads the raw document, so that these are named along with mistakes of type."""
    rules = document.get("rule")
    for number, rule in enumerate(rules if isinstance(rules, list) else []):
        patterns = rule.get("patterns") if isinstance(rule, dict) else None
        for place, pattern in enumerate(patterns if isinstance(patterns, list) else []):
            try:
                if isinstance(pattern, str):
                    split_pattern(pattern)
            except ValueError as error:
                yield f"rule[{number}].patterns[{place}]: {error}"


def _bad_values(settings: Settings) -> Iterator[str]:
    if not 0 <= settings.store.min_free_mb <= MAX_FREE_MB:
        yield f"store.min_free_mb: expected a number from 0 to {MAX_FREE_MB}"
    if (budget := settings.store.max_history_gb) is not None and not 0 < budget <= MAX_HISTORY_GB:
        yield "store.max_history_gb: expected a number above 0; leave it out for no limit"
    for number, rule in enumerate(settings.rule):
        if rule.keep_last is not None and not (
            0 < rule.keep_last < 1 << 31 and rule.treat == "tracked"
        ):
            yield f"rule[{number}].keep_last: expected 1 or more, in a rule for tracked files"
    for name, remote in settings.remotes.items():
        if not remote.url.strip():
            yield f"remotes.{_key(name)}.url: expected a folder or a URL"


def _invalid(first: str, *others: str) -> Rejected:
    error = Rejected(f"{CONFIG}: {first}")
    for mistake in others[: _MISTAKES_SHOWN - 1]:
        error.add_note(f"{CONFIG}: {mistake}")
    if len(others) >= _MISTAKES_SHOWN:
        error.add_note(f"and {len(others) + 1 - _MISTAKES_SHOWN} more")
    return error
