"""Times as logs and people spell them. Text without a zone is UTC, as all printed times are.

Date libraries guess at a date such as 01/02/2026 and fill missing parts from today. Here both must
be refused, so the few spellings beyond ISO 8601 are listed.
"""

import re
from datetime import UTC, datetime, time, timedelta

from .errors import Rejected
from .text import shortened

_LONGEST = 100
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4})",
    r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_CLOCK = (
    r"(?:(?:t|,? | at )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?(?: utc| \(.*\))?)?"
)
# JavaScript counts in milliseconds. As seconds, this would be the year 5138.
_MILLISECONDS_FROM = 1e11


def parse_time(text: object) -> datetime | None:
    """The moment in UTC, or None for what is no time or could be two, such as 01/02/2026."""
    try:
        if isinstance(text, str) and not text.replace(".", "", 1).isdigit():
            moment = _from_text(text)
        elif isinstance(text, str) and len(text) == len("20260102"):
            moment = datetime.fromisoformat(text)
        elif isinstance(text, str | int | float) and (count := float(text)) >= 1e8:
            moment = datetime.fromtimestamp(
                count / (1000 if count >= _MILLISECONDS_FROM else 1), UTC
            )
        else:
            return None
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


def parse_moment(text: str | datetime, now: datetime | None = None) -> datetime:
    """A date, a time, an age such as 14d, or the local midnight that began today or yesterday."""
    if isinstance(text, datetime):
        return text.astimezone(UTC)  # Without a zone it is local, as `datetime.now()` gives it.
    if (days := _DAYS_AGO.get(text.strip().lower())) is not None:
        day = (now or datetime.now(UTC)).astimezone().date() - timedelta(days)
        return datetime.combine(day, time()).astimezone(UTC)
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip()):
        try:
            return (now or datetime.now(UTC)) - timedelta(seconds=float(age[1]) * _SECONDS[age[2]])
        except OverflowError:
            raise Rejected(f"{shortened(text)} is too long ago") from None
    if moment := parse_time(text):
        return moment
    raise Rejected(
        f"'{shortened(text)}' is not a time; "
        "give one like 2026-06-02, 2026-06-02T09:30Z, today, yesterday, "
        "or an age like 45s, 30m, 2h, 14d or 3w"
    )


def parse_span(text: str | datetime) -> tuple[str, str]:
    """The first and last millisecond that a time stands for. One in seconds covers its second."""
    first = last = parse_moment(text)
    if isinstance(text, str) and re.search(r"(?<![\d:])\d\d?:\d\d:\d\d(?![.,]\d)", text):
        last = first.replace(microsecond=999_000)
    return format_time(first), format_time(last)


def format_time(moment: datetime) -> str:
    """UTC with milliseconds and Z, like `clock.timestamp`."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _from_text(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > _LONGEST:
            raise
    plain = " ".join(text.lower().split())
    for date in _DATES:
        if match := re.fullmatch(_WEEKDAY + date + _CLOCK, plain):
            return datetime.fromisoformat(_as_iso(match.groupdict()))
    raise ValueError(text)


def _as_iso(parts: dict[str, str]) -> str:
    if "first" in parts:
        month, day = sorted((int(parts["first"]), int(parts["second"])))
        if month != day <= len(_MONTHS):
            raise ValueError("either number could be the month")
    elif (name := parts["month"]).isdigit():
        month, day = int(name), int(parts["day"])
    else:
        month, day = [full.startswith(name) for full in _MONTHS].index(True) + 1, int(parts["day"])
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    clock = f"{hour:02d}{parts['rest'] or ':00'}{parts['offset'] or ''}"
    return f"{parts['year']}-{month:02d}-{day:02d}T{clock}"
