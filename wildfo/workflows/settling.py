"""What follows from a dataset's images as a whole: corrected times, sequences, deployment dates and clock flags.

Every step that changes times or deployments ends here. It compares and writes only what is wrong, so it also finishes
the work of a step that was killed.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import fiftyone as fo
import polars as pl

from wildfo import progress, store
from wildfo.errors import WildfoError
from wildfo.records import Deployment, Location
from wildfo.store import documents, imports
from wildfo.survey import clocks, sequences
from wildfo.workflows import renaming

ACTIVITY = "importing or editing deployments"
"""One such job at a time works on a dataset."""

MAX_DEPLOYMENTS = 25_000
"""Their records share one MongoDB document."""
SAME_PLACE_DEGREES = 0.001
"""GPS fixes within about 100 m are those of one camera that stayed where it was."""

_COLUMNS = (
    *("deployment", "site", "captured_at", imports.CLOCK_SHIFT, "sequence", "clip"),
    *("filepath", "media_error", "width", "height", "latitude", "longitude"),
)


@dataclass(frozen=True)
class Settled:
    deployments: dict[str, Deployment]
    samples: int
    sites: int
    sequences: int


def camera_times(images: pl.DataFrame) -> pl.Series:
    """What the camera's clock said, before any correction."""
    shift = pl.col(imports.CLOCK_SHIFT).cast(pl.Int64).fill_null(0)
    return images.select(camera_time=pl.col("captured_at") - pl.duration(seconds=shift)).to_series()


def write_deployments(dataset: fo.Dataset, wanted: dict[str, Deployment]) -> None:
    """Make these the dataset's deployment records."""
    if len(wanted) > MAX_DEPLOYMENTS:
        raise WildfoError(
            f"A dataset holds at most {MAX_DEPLOYMENTS:,} deployments, and this one would have {len(wanted):,}. "
            "If these folders are not cameras, import again with --layout. Otherwise use several datasets."
        )
    stored = store.DEPLOYMENTS.read(dataset)
    if changes := {name: wanted.get(name) for name in stored | wanted if wanted.get(name) != stored.get(name)}:
        store.DEPLOYMENTS.write(dataset, changes)


def settle(dataset: fo.Dataset) -> Settled:
    """Bring times, sequences, deployment records and repeat groups in line with the images."""
    stored = store.DEPLOYMENTS.read(dataset)
    images = store.read(store.Selection(dataset), _COLUMNS).table
    progress.report("Finding sequences")
    # Images that were given a new deployment's name bring their clock correction along.
    shifted = images.drop_nulls(["deployment", imports.CLOCK_SHIFT]).unique("deployment")
    for name, seconds in shifted.select("deployment", imports.CLOCK_SHIFT).iter_rows():
        stored.setdefault(name, Deployment(name, clock_correction=timedelta(seconds=seconds)))
    images = _with_corrected_clocks(dataset, images.with_columns(camera_times(images)), stored)
    wrong = sequences.corrections(images)
    changes = ((sample_id, {"sequence": name}) for sample_id, name in wrong.iter_rows())
    store.update(dataset, progress.track(changes, "Storing sequences", len(wrong)))

    # A name from folders that has lost its images, and about which nobody has said anything, is forgotten.
    deployments = {name: each for name, each in stored.items() if not _says_nothing(each)}
    for row in _by_deployment(images).iter_rows(named=True):
        name = row["deployment"]
        deployments[name] = known = _with_images(stored.get(name) or Deployment(name), row)
        if row["unlocated"] and known.location:
            unlocated = imports.of_deployments(dataset, [name]).having("location", [None])
            store.update_all(unlocated, {"location": documents.geolocation(known.location)})
    warnings = clocks.clock_warnings(images, deployments, datetime.now())
    deployments = {name: replace(each, clock_warning=warnings.get(name)) for name, each in deployments.items()}
    write_deployments(dataset, deployments)
    renaming.follow(dataset, set(images["deployment"].drop_nulls().unique()))
    names = images.select("id", "sequence").update(wrong, on="id")["sequence"]
    return Settled(deployments, len(images), images["site"].drop_nulls().n_unique(), names.drop_nulls().n_unique())


def _with_corrected_clocks(dataset: fo.Dataset, images: pl.DataFrame, stored: dict[str, Deployment]) -> pl.DataFrame:
    seconds = {name: round(each.clock_correction.total_seconds()) for name, each in stored.items()}
    due = pl.col("deployment").replace_strict(seconds, default=0, return_dtype=pl.Int64) if seconds else pl.lit(0)
    right = pl.col("camera_time") + pl.duration(seconds=due)
    for name in images.filter(right != pl.col("captured_at"))["deployment"].unique():
        imports.shift_clock(imports.of_deployments(dataset, [name]), timedelta(seconds=seconds.get(name, 0)))
    return images.with_columns(captured_at=right)


def _by_deployment(images: pl.DataFrame) -> pl.DataFrame:
    time, sides = pl.col("captured_at"), [pl.col("latitude"), pl.col("longitude")]
    return (
        images.drop_nulls("deployment")
        .group_by("deployment", maintain_order=True)
        .agg(
            *(side.median() for side in sides),
            site=pl.col("site").drop_nulls().first(),
            first=time.min(),
            last=time.max(),
            spread=pl.max_horizontal(side.max() - side.min() for side in sides),
            unlocated=sides[0].null_count(),
        )
    )


def _with_images(known: Deployment, row: dict) -> Deployment:
    """A record with what its images say, where nobody has said otherwise."""
    if not known.location and row["spread"] is not None and row["spread"] <= SAME_PLACE_DEGREES:
        known = replace(known, location=Location(row["latitude"], row["longitude"]))
    if known.inferred or not (known.start or known.end):
        known = replace(known, start=row["first"], end=row["last"], inferred=row["first"] is not None)
    return replace(known, site=row["site"] or known.site)


def _says_nothing(known: Deployment) -> bool:
    dates = (known.start, known.end) if known.inferred else (None, None)
    return replace(known, clock_warning=None) == Deployment(known.name, known.site, None, *dates, known.inferred)
