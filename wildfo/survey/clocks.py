"""Signs that a camera's clock was reset or never set, and corrections as people type them."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta

import polars as pl

from wildfo.errors import UsageError
from wildfo.formats import values
from wildfo.records import Deployment

EARLIEST = datetime(2001, 1, 1)
"""Unset clocks start in 1970, 1980 or 2000, when there were no digital camera traps to speak of."""
FACTORY_WINDOW = timedelta(minutes=30)
"""A first photo this soon after midnight on 1 January was taken while setting up a camera whose clock is unset."""
STEP_BACK = timedelta(minutes=10)
"""A file may be this much older than the one numbered before it, as when a clock is set right."""
LONGEST_PAUSE = timedelta(days=366)
DATE_SLACK = timedelta(days=1)
"""Covers time zones, and deployment dates that were noted without a time."""
STOPPED_PHOTOS = 30
"""No burst has this many photos within one second."""

_NUMBERED = r"^(.*[/\\][A-Za-z_]{2,}\d{0,4})\d{4}\.[A-Za-z]+$"
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,10}(?:\.\d+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def clock_warnings(images: pl.DataFrame, deployments: Mapping[str, Deployment], now: datetime) -> dict[str, str]:
    """What is wrong with each deployment's clock. `images` has deployment, captured_at, filepath and media_error."""
    time = pl.col("captured_at")
    images = images.drop_nulls(["deployment", "captured_at"])
    spans = images.group_by("deployment").agg(
        first=time.min(), last=time.max(), pause=time.sort().diff().max(), photos=pl.len()
    )
    # Only a camera's own numbering says in which order files were written.
    series = pl.col("filepath").str.extract(_NUMBERED)
    numbered = images.filter(pl.col("media_error").is_null()).with_columns(series=series).drop_nulls("series")
    back = (pl.col("series") == pl.col("series").shift()) & (time.diff() < -STEP_BACK)
    steps = dict(numbered.sort("filepath").filter(back).reverse().select("deployment", "filepath").iter_rows())
    warnings = {}
    for name, first, last, pause, photos in spans.iter_rows():
        known = deployments.get(name) or Deployment(name)
        start, end = (None, None) if known.inferred else (known.start, known.end)
        signs = {
            f"photos start on {first:%Y-%m-%d %H:%M}, as if the clock was never set": (
                first < EARLIEST or first - datetime(first.year, 1, 1) < FACTORY_WINDOW
            ),
            f"photos are dated in the future, up to {last:%Y-%m-%d}": last > now + DATE_SLACK,
            f"time runs backwards at {steps.get(name)}": name in steps,
            f"time jumps by {pause and pause.days} days": pause is not None and pause > LONGEST_PAUSE,
            "all photos have the same time": photos >= STOPPED_PHOTOS and first == last,
            "photos are dated before the deployment's start": start and start - first > DATE_SLACK,
            "photos are dated after the deployment's end": end and last - end > DATE_SLACK,
        }
        if found := [sign for sign, seen in signs.items() if seen]:
            warnings[name] = "; ".join(found)
    return warnings


def parse_shift(text: str) -> timedelta:
    """`+1h`, `-2d 3h 30m`, `90 minutes` or `-01:30`."""
    plain = text.strip().lower().replace("−", "-")
    sign, amount = -1 if plain.startswith("-") else 1, re.sub(r"^[+-]\s*", "", plain)
    if clock := re.fullmatch(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d))?", amount):
        return sign * timedelta(hours=int(clock[1]), minutes=int(clock[2]), seconds=int(clock[3] or 0))
    if amount == "0" or re.fullmatch(f"({_AMOUNT})+", amount):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_AMOUNT, amount))
        if seconds < timedelta.max.total_seconds() / 2:
            return sign * timedelta(seconds=round(seconds))
    raise UsageError(f"{text!r} is not a length of time. Write it as +1h, -2d 3h 30m or -01:30.")


def shift_text(shift: timedelta) -> str:
    """The form that `parse_shift` reads."""
    rest, parts = round(abs(shift.total_seconds())), []
    for unit in "dhms":
        number, rest = divmod(rest, _UNITS[unit])
        parts += [f"{number}{unit}"] if number else []
    return ("-" if shift < timedelta() else "+") + " ".join(parts) if parts else "0"


def typed_offset(value: timedelta | float | str) -> timedelta:
    """A UTC offset from an option or a form. A number is hours."""
    try:
        return values.parse_offset(values.offset_text(value) if isinstance(value, timedelta) else str(value))
    except ValueError as error:
        raise UsageError(f"{value!r} {error}.") from None


def typed_time(value: datetime | date | str) -> datetime | date:
    """A wall-clock time from an option or a form, or a date where it has no time of day."""
    if isinstance(value, str):
        try:
            moment = values.parse_time(value)
        except ValueError:
            raise UsageError(
                f"{value!r} is not a date that can be read in only one way. Write it as 2024-05-31 18:30."
            ) from None
        value = moment if values.has_clock(value.strip()) else moment.date()
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value
