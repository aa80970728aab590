"""Giving new images their site, deployment and sequence."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import chain, count, takewhile

import fiftyone as fo

from wildfo import store
from wildfo.formats.folder import Layout, below_root, camera_folders
from wildfo.media.maker import Maker, read_maker
from wildfo.records import Deployment, ImageRecord
from wildfo.store import imports
from wildfo.survey import stays
from wildfo.survey.sequences import Sequencer
from wildfo.workflows import renaming
from wildfo.workflows.merging import Batch
from wildfo.workflows.settling import camera_times

Camera = tuple[str, tuple[str, ...]]
"""The source's name, and the folders below it that lead to one camera's files."""
Place = tuple[str | None, str]
"""Site and deployment."""

CARDS = store.Catalog("cards", stays.Card)
"""By deployment: the card that began it, which is out of the reader by the time that the next one comes."""


class Placer:
    """By default the first folder below the source is the site, and the folders down to the camera's the deployment."""

    def __init__(
        self,
        dataset: fo.Dataset,
        notes: Counter[str],
        *,
        from_folders: bool,
        layout: Layout | None = None,
        site: str | None = None,
        deployment: str | None = None,
    ) -> None:
        self._dataset, self._notes, self._from_folders = dataset, notes, from_folders
        self._layout, self._site, self._deployment = layout, site, deployment
        self._deployments = store.DEPLOYMENTS.read(dataset)
        self._names = stays.Names(self._deployments)
        self._folders = cache(camera_folders)
        self._places: dict[Camera, Place] = {}
        self._cards = CARDS.read(dataset)
        self._sequencer = Sequencer()

    def named(self, records: Iterable[ImageRecord]) -> Iterator[ImageRecord]:
        """The records, with the names that the user gave. Unlike the default ones, these go to known images too."""
        if not (self._layout or self._site or self._deployment):
            yield from records
            return
        for record in records:
            (source_name, folders), stated = self._camera(record), None if self._layout else record.deployment
            if self._layout and not self._layout.apply(record, self._site or source_name, folders):
                self._notes["files in fewer folders than the layout names"] += 1
            if self._site:
                below = (record.deployment,) if record.deployment else folders if self._from_folders else ()
                record.site = self._site
                record.deployment = "/".join(dict.fromkeys((self._site, *map(str, below))))
            record.deployment = self._deployment or stated or record.deployment
            yield record

    def complete(self, batch: Batch) -> None:
        renaming.announce(self._dataset, batch.renamed)
        if self._layout or self._site or self._deployment:
            self._carry_over(batch)
        if self._from_folders:
            self._place_by_folders(batch)
        for record in batch.new:
            record.deployment = record.deployment or record.site
            known = self._deployments.get(record.deployment or "")
            record.site = record.site or (known and known.site) or record.deployment
            record.location = record.location or (known.location if known else None)
            record.sequence = record.sequence or self._sequencer.name(record)

    def _carry_over(self, batch: Batch) -> None:
        """A deployment that is given a new name keeps its place, dates, clock and ignore zones."""
        renamed = {
            name: replace(old, name=name, site=record.site or old.site)
            for record, sample in batch.in_place
            if (name := record.deployment)
            and name not in self._deployments
            and (old := self._deployments.get(sample.deployment or ""))
        }
        if renamed:
            store.DEPLOYMENTS.write(self._dataset, renamed)
            self._deployments |= renamed

    def _camera(self, record: ImageRecord) -> Camera:
        return self._folders(record.source_root or "", below_root(record).rpartition("/")[0])

    def _place_by_folders(self, batch: Batch) -> None:
        # Next month's files go where the camera's earlier ones are, whatever those have come to be called.
        votes: dict[Camera, Counter[Place]] = defaultdict(Counter)
        for record, sample in batch.in_place:
            if sample.deployment:
                votes[self._camera(record)][sample.site, sample.deployment] += 1
        self._places |= {camera: places.most_common(1)[0][0] for camera, places in votes.items()}
        unplaced = defaultdict(list)
        for record in (*batch.new, *(record for record, _ in batch.without_site)):
            # The folder of a results file is no site for images that are somewhere else.
            if not (record.site or record.deployment) and (record.fingerprint or self._camera(record)[1]):
                unplaced[self._camera(record)].append(record)
        reused, cards = set(map(self._camera, batch.replacing)), dict(self._cards)
        for camera, records in unplaced.items():
            if camera not in self._places:
                self._places[camera] = self._place(camera, records, camera in reused)
            site, name = self._places[camera]
            # A table of deployments may have cut one camera's folder into several stays.
            turns = [self._deployments[each] for each in self._names.at_site(site or name)]
            cut = stays.in_turn(turns) and (name == site or name in self._deployments) and len(camera[1]) <= 1
            for record in records:
                stay = stays.stay_at(turns, self._real_time(record, name)) if cut else None
                record.site, record.deployment = site, stay.name if stay else name
        if self._cards != cards:
            CARDS.write(self._dataset, {name: card for name, card in self._cards.items() if card != cards.get(name)})

    def _real_time(self, record: ImageRecord, deployment: str) -> datetime | None:
        known = self._deployments.get(deployment) or Deployment(deployment)
        return record.captured_at and record.captured_at + known.clock_correction

    def _place(self, camera: Camera, records: list[ImageRecord], reused: bool) -> Place:
        source_name, folders = camera
        site, name = (folders[0], "/".join(folders)) if folders else (source_name, source_name)
        # A card's label, or a path that every card is mounted at, does not say which camera the card came from.
        doubtful = reused or not folders
        card = _card(records) if doubtful or "DCIM" in below_root(records[0]).upper() else None
        if card and doubtful and (earlier := self._earlier_cards(name)):
            if not (continued := self._continued(earlier, card, records)):
                other = f"{name} ({len(earlier) + 1})"
                self._notes[f"cards from another camera than {name!r}, kept apart as {other!r} (see --site)"] += 1
                self._cards[other] = card
                return other if site == name else site, other
            site, name = continued if site == name else site, continued
        else:
            if name not in self._deployments:
                name = self._listed(name, site) or name
            if card and (doubtful or name not in self._deployments):
                self._cards[name] = card
        known = self._deployments.get(name)
        return (known and known.site) or site, name

    def _listed(self, name: str, site: str) -> str | None:
        """The deployment that a table named for this folder before any of its images came."""
        listed = self._names.exact(name) or self._names.exact(name.rpartition("/")[2])
        if not listed or listed in {each for _, each in self._places.values()}:
            return None
        elsewhere = name != site and listed not in self._names.at_site(site)
        return None if elsewhere or imports.of_deployments(self._dataset, [listed]).count() else listed

    def _earlier_cards(self, name: str) -> list[str]:
        """The deployments that cards of this name have made."""
        names = chain([name], (f"{name} ({number})" for number in count(2)))
        return list(takewhile(lambda each: store.Selection(self._dataset).having("deployment", [each]).count(), names))

    def _continued(self, names: list[str], card: stays.Card, records: list[ImageRecord]) -> str | None:
        """The one of these deployments that a card continues, if only one can be its camera's."""
        columns = ("deployment", "fingerprint", "captured_at", "clock_shift")
        earlier = store.read(store.Selection(self._dataset).having("deployment", names), columns).table
        known = earlier["fingerprint"].is_in([record.fingerprint for record in records if not record.media_error])
        if known.any():
            return str(earlier["deployment"].filter(known)[0])
        first = {name: self._cards.get(name) or stays.Card(Maker()) for name in names}
        alike = [name for name in names if not card.differs(first[name])]
        alike = [name for name in alike if card.maker.serial and card.maker.serial == first[name].maker.serial] or alike
        if len(alike) != 1:
            return None
        times = [record.captured_at for record in records if record.captured_at]
        taken = camera_times(earlier.filter(deployment=alike[0])).drop_nulls().to_list()
        if times and taken and min(times) <= max(taken) and min(taken) <= max(times):
            return None
        # Cameras of one model look alike, and even the same camera may have been carried to another site.
        advice = "if it is from elsewhere, part it by importing it again with --site NAME, then check its coordinates"
        self._notes[f"card joined to the existing deployment {alike[0]!r}: {advice}"] += 1
        return alike[0]


def _card(records: list[ImageRecord]) -> stays.Card:
    stills = [record.filepath for record in records if record.fingerprint and not (record.media_error or record.clip)]
    # A camera that has just been put up may still write the fix of its last place.
    fixes = [record.location for record in records if record.location]
    return stays.Card(read_maker(stills), fixes[len(fixes) // 2] if fixes else None)
