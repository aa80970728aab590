"""Dates, numbers, coordinates and UTC offsets as people write them. What cannot be read raises ValueError."""

import re
from collections.abc import Iterable
from datetime import datetime, time, timedelta, timezone
from math import isfinite

MAX_OFFSET = timedelta(hours=14)
MAX_VALUE_CHARACTERS = 60

TWO_READINGS = "could have a decimal or a thousands separator. Write it without"
_PLAIN = {ord("−"): ord("-")} | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
"""For the typographer's minus, and the full-width digits of East Asian keyboards."""
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?\s*(?P<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d?:?(?:\d\d)?)?",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.:](\d\d?)[-/.:](\d\d?)(?!\d)")
# 12-05-24 could start with its year, so a short year needs slashes or dots.
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)(?:[-/.] ?(\d{4})|[/.](\d\d))(?!\d)")
_DAY_MONTH = re.compile(r"(?P<day>\d\d?)[-/. ]*(?P<month>[a-z]{3,9})[-/., ]*(?P<year>\d{4}|\d\d)(?![\d:])", re.I)
_MONTH_DAY = re.compile(r"(?P<month>[a-z]{3,9})[-/. ]*(?P<day>\d\d?)[-/, ]+(?P<year>\d{4})", re.I)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.I)
_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-]?)\s*(\d\d?)(?::?(\d\d)(?::00)?|([.,]\d+))?", re.I)
_DEGREES = re.compile(
    r"([NSEW+-]?)\s*([\d.,]+)\s*[°º ]?\s*(?:([\d.,]+)\s*['′’ ]?\s*(?:([\d.,]+)\s*(?:\"|″|”|'')?)?)?\s*([NSEW]?)", re.I
)


class AmbiguousDate(ValueError):
    """A date that has two readings."""


def parse_time(text: str, day_first: bool | None = None) -> datetime:
    """A date with an optional time of day and zone. `day_first` is needed where it could be read both ways."""
    text = _short(text)
    if text[4:5] == "-" or text[8:9] == "T":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if match := _YEAR_FIRST.match(text):
        year, month, day = map(int, match.groups())
    elif match := _YEAR_LAST.match(text):
        day, month, year = int(match[1]), int(match[2]), _year(match[3] or match[4])
        if day_first is None and day != month and max(day, month) <= 12:
            raise AmbiguousDate("could have the day or the month first. Say which with --day-first or --month-first")
        if day_first is False or (day_first is None and month > 12):
            day, month = month, day
    elif (match := _DAY_MONTH.match(text) or _MONTH_DAY.match(text)) and match["month"][:3].lower() in _MONTHS:
        day, month, year = int(match["day"]), _MONTHS.index(match["month"][:3].lower()) + 1, _year(match["year"])
    else:
        raise ValueError("is not a date. Write it as 2024-05-31 18:30:00")
    try:
        date = datetime(year, month, day)
    except ValueError:
        raise ValueError(f"is not a date: month {month} of {year} has no day {day}") from None
    clock = text[match.end() :].lstrip(" \xa0,T_")
    return datetime.combine(date, parse_clock(clock)) if clock else date


def parse_clock(text: str) -> time:
    """A time of day."""
    match = _CLOCK.fullmatch(_short(text))
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second")) if match else (99, 0, 0)
    if not match or hour > (12 if match["half"] else 23) or max(minute, second) > 59:
        raise ValueError("has no time of day that wildfo can read. Write it as 18:30:00")
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] in "pP" else 0)
    zone = timezone(parse_offset(match["zone"])) if match["zone"] else None
    return time(hour, minute, second, int((match["fraction"] or "").ljust(6, "0")[:6]), zone)


def has_clock(text: str) -> bool:
    """Whether a date that `parse_time` reads comes with a time of day."""
    return ":" in text[8:] or text[8:9] == "T"


def date_order(texts: Iterable[str | None]) -> bool | None:
    """Whether a file's dates have the day first, as far as one of them, such as 31/05/2024, shows it."""
    shown: dict[bool, str] = {}
    for text in texts:
        if text and (match := _YEAR_LAST.match(text)) and (int(match[1]) > 12) != (int(match[2]) > 12):
            shown.setdefault(int(match[1]) > 12, text)
    if len(shown) == 2:
        raise ValueError(f"{shown[True]!r} has the day first, but {shown[False]!r} the month. Write all as 2024-05-31")
    return next(iter(shown), None)


def parse_number(text: str) -> float:
    """With a decimal point or comma. Without thousands separators."""
    text = _short(text)
    if not _NUMBER.fullmatch(digits := text.removesuffix("%").rstrip()) or not isfinite(
        number := float(digits.replace(",", "."))
    ):
        raise ValueError("is not a number")
    return number / 100 if text.endswith("%") else number


def parse_count(text: str) -> int:
    """A whole number of animals."""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise ValueError(TWO_READINGS)
    if not 0 <= (number := parse_number(text)) < 2**31 or number % 1 or "%" in text:
        raise ValueError("is not a whole number")
    return int(number)


def parse_flag(text: str) -> bool:
    """True or false, also as Excel spells them in other languages."""
    if (word := text.casefold()) in ("true", "t", "yes", "y", "x", "1", "1.0", "wahr", "vrai", "verdadero", "waar"):
        return True
    if word in ("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso", "onwaar"):
        return False
    raise ValueError("is neither true nor false")


def parse_coordinate(text: str, sides: str = "EW") -> float:
    """Decimal degrees, or degrees, minutes and seconds. `sides` is `NS` for a latitude."""
    text, limit = _short(text), 90 if sides == "NS" else 180
    value = float("inf")
    if _NUMBER.fullmatch(text):
        value = parse_number(text)
    elif (match := _DEGREES.fullmatch(text)) and (side := (match[1] + match[5]).upper()) in ("", "+", "-", *sides):
        parts = [parse_number(part or "0") for part in match.group(2, 3, 4)]
        if max(parts[1:]) < 60:
            value = (parts[0] + parts[1] / 60 + parts[2] / 3600) * (-1 if side in ("-", sides[1]) else 1)
    if abs(value) > limit:
        kind = "latitude" if sides == "NS" else "longitude"
        raise ValueError(f"is not a {kind}: degrees (WGS 84, not UTM) from -{limit} to {limit}")
    return value


def parse_offset(text: str) -> timedelta:
    """`+02:00`, `-0530`, `UTC+2`, `5.5` or `Z`."""
    text = _short(text)
    if text.upper() in ("Z", "UTC", "GMT"):
        return timedelta()
    if match := _OFFSET.fullmatch(text):
        hours = float(match[2] + (match[4] or "").replace(",", "."))
        offset = timedelta(hours=hours, minutes=int(match[3] or 0))
        # 5.30 is a way of writing 5:30, and no zone is 5.3 hours off.
        if offset <= MAX_OFFSET and not offset % timedelta(minutes=15) and int(match[3] or 0) < 60:
            return -offset if match[1] == "-" else offset
    raise ValueError("is not a UTC offset. Write it as +02:00; a zone's name does not say how the camera was set")


def offset_text(offset: timedelta) -> str:
    """As `+02:00`."""
    minutes = round(offset.total_seconds() / 60)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else int(digits) + (2000 if int(digits) < 69 else 1900)


def _short(text: str) -> str:
    """Keeps the patterns quick on a cell that holds an essay."""
    if len(text) > MAX_VALUE_CHARACTERS:
        raise ValueError("is too long for a date or a number")
    return (text if text.isascii() else text.translate(_PLAIN)).strip()
