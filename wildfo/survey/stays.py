"""Matching the deployments that a table names with those that folders gave, and cards with their deployments."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from math import cos, hypot, radians

from wildfo.labels import name_key
from wildfo.media.maker import Maker
from wildfo.records import Deployment, Location

ANOTHER_PLACE_DEGREES = 0.01
"""About a kilometre: farther than a GPS fix strays under trees."""


@dataclass(frozen=True)
class Card:
    """What a card's images say about where they come from."""

    maker: Maker
    fix: Location | None = None

    def differs(self, other: "Card") -> bool:
        """Whether it is surely from another camera or place."""
        if self.fix and other.fix:
            north, east = self.fix[0] - other.fix[0], (self.fix[1] - other.fix[1] + 180) % 360 - 180
            if hypot(north, east * cos(radians(self.fix[0]))) > ANOTHER_PLACE_DEGREES:
                return True
        return self.maker.differs(other.maker)


def spelling(name: str) -> str:
    """What `A/Cam_1` and `a cam 1` share."""
    return name_key(name.replace("/", " ").replace("\\", " "))


class Names:
    """Finds deployments by the names that people use for them."""

    def __init__(self, records: Mapping[str, Deployment]) -> None:
        self._records = records
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._last: dict[str, list[str]] = defaultdict(list)
        self._sites: dict[str, list[str]] = defaultdict(list)
        for name, record in records.items():
            self._whole[spelling(name)].append(name)
            self._last[spelling(name.rpartition("/")[2])].append(name)
            self._sites[spelling(record.site or name)].append(name)

    def exact(self, name: str, site: str | None = None) -> str | None:
        """By its whole name, with or without its site's before it."""
        if name in self._records:
            return name
        return _only(self._whole[spelling(name)]) or _only(self._whole[spelling(f"{site}/{name}")] if site else [])

    def loose(self, name: str, site: str | None = None) -> str | None:
        """Also by the camera's own folder, if only one has that name and `site` is not known as another place."""
        found = _only(self._last[spelling(name)])
        elsewhere = site and self.at_site(site) and found not in self.at_site(site)
        return self.exact(name, site) or (None if elsewhere else found)

    def at_site(self, site: str) -> list[str]:
        return self._sites[spelling(site)]


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def in_turn(stays: Iterable[Deployment]) -> bool:
    """Whether a site's deployments are several stays, one after another. They may share the day of the change."""
    stays = list(stays)
    periods = sorted((each.start, each.end) for each in stays if each.start and each.end and not each.inferred)
    return 1 < len(stays) == len(periods) and all(a[1].date() <= b[0].date() for a, b in pairwise(periods))


def stay_at(stays: Sequence[Deployment], time: datetime | None) -> Deployment | None:
    """The stay in which a photo was taken. On the day of a change, the later one."""
    within = [each for each in stays if time and each.start and each.end and each.start <= time <= each.end]
    return max(within, key=lambda each: each.start or datetime.min, default=None)


def updated(known: Deployment, stated: Deployment, overwrite: bool) -> Deployment:
    """A record with what someone states about it: all of that, or only where the record has gaps."""
    values = {name: getattr(stated, name) for name in ("site", "location", "utc_offset", "outages")}
    if not stated.inferred and (stated.start or stated.end):
        known = replace(known, start=None, end=None, inferred=False) if known.inferred else known
        values |= {"start": stated.start, "end": stated.end}
    gaps = [name for name in values if overwrite or getattr(known, name) in (None, ())]
    return replace(known, **{name: values[name] for name in gaps if values[name] not in (None, ())})
