"""Dates as people write them."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import NamedTuple

_NAMES = "january february march april may june july august september october november december".split()
_MONTHS = {spelt: k for k, name in enumerate(_NAMES, 1) for spelt in (name, name[:3], name[:4])}
_TIME = (
    r"(?:(?:T|,? |:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(form + _TIME, re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
        rf"(?P<first>\d\d?)/(?P<next>\d\d?)/{_YEAR}",
        r"(?P<first>\d\d?)-(?P<next>\d\d?)-(?P<year>\d{4})",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<name>[A-Za-z]{{3,9}})\.?,?[- /]?{_YEAR}",
        r"(?P<name>[A-Za-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
        r"(?P<name>[A-Za-z]{3,9})[- ](?P<year>\d{4})",
    )
]


class Date(NamedTuple):
    """A cell's value with the day first and with the month first; None where it cannot be read so."""

    day_first: datetime | None
    month_first: datetime | None
    unit: str = ""  # "UTC" if it named a time zone
    short_year: bool = False


def read_date(text: str) -> Date | None:
    """Read tidy text, if it is a date. A month is its first day, and a time with a zone moves to UTC."""
    if not (6 <= len(text) <= 48 and text[-1] in "0123456789月日MmZCT"):
        return None
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        one, other = _moment(parts, second, first), _moment(parts, first, second)
    else:
        month = _MONTHS.get(parts["name"].lower(), 0) if "name" in parts else int(parts["month"])
        one = other = _moment(parts, month, int(parts.get("day") or 1))
    return Date(one, other, "UTC" if parts["zone"] else "", len(parts["year"]) == 2) if one or other else None


def _moment(parts: dict[str, str], month: int, day: int) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 50 else 1900
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    micro = int((parts["part"] or "").ljust(6, "0")[:6])
    try:
        moment = datetime(year, month, day, hour, int(parts["minute"] or 0), int(parts["second"] or 0), micro)
        if (parts["zone"] or "Z")[0] in "+-":
            moment = datetime.fromisoformat(moment.isoformat() + parts["zone"]).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=None)
