"""What was seen in each image, from labels where there are any and from a run elsewhere."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wildfo.boxes import Array, Boxes, Images
from wildfo.labels import ANIMAL, generic_class, is_blank, name_key
from wildfo.records import TRUTH, Origin

_SCHEMA = {"image": pl.UInt32, "species": pl.String, "count": pl.Int64}


@dataclass(frozen=True)
class Sightings:
    images: pl.DataFrame
    """The images' own columns, with `read` (its content is known) and `checked` (by a person)."""
    rows: pl.DataFrame
    """`image` (a row number), `species` and `count`, which is null for a label that gives none."""


def sightings(images: Images, run: str | None, threshold: float | None, *, labels: bool = True) -> Sightings:
    """Species per image. A labelled image, a confirmed blank included, takes nothing from the run."""
    read, checked = np.zeros((2, len(images)), bool)
    rows = pl.DataFrame(schema=_SCHEMA)
    if labels:
        rows, read, checked = _labelled(images)
    if run is not None and threshold is not None:
        found = images.boxes[run].above(threshold)
        rows = pl.concat([rows, _counted(found.where(~read[found.image]))])
        read = read | found.known
    table = images.table.drop("species", "origin", strict=False).with_columns(read=read, checked=checked)
    return Sightings(table, _one_spelling(rows).group_by("image", "species").agg(pl.col("count").max()))


def _labelled(images: Images) -> tuple[pl.DataFrame, Array, Array]:
    truth, table = images.boxes[TRUTH], images.table.with_row_index("image")
    named = (
        table.select("image", "species").filter(pl.col("species").list.len() > 0).explode("species").unnest("species")
    )
    named = named.select("image", pl.col("label").alias("species"), "count", "origin")

    # Boxes that say only "animal" take the species from the image's other label, if it names just one.
    animals = [name for name in named["species"].unique() if generic_class(name) == ANIMAL and not is_blank(name)]
    kinds = named.filter(pl.col("species").is_in(animals)).group_by("image").agg(kinds=pl.col("species").unique())
    generic = [name for name in truth.classes if name_key(name) == ANIMAL]
    vague = pl.col("species").is_in(generic) & pl.col("kinds").is_not_null()
    boxed = (
        _counted(truth)
        .join(kinds, "image", how="left", maintain_order="left")
        .filter(~vague | (pl.col("kinds").list.len() == 1))
        .select(
            "image", pl.when(vague).then(pl.col("kinds").list.first()).otherwise("species").alias("species"), "count"
        )
    )

    has_species = table["species"].is_not_null().to_numpy()
    by_person = has_species & (table["species"].list.len() == 0).fill_null(False).to_numpy()
    by_person[named.filter(pl.col("origin") != Origin.BULK.value)["image"].to_numpy()] = True
    by_person |= (table["origin"] != Origin.BULK.value).fill_null(False).to_numpy()
    # A run's boxes that were accepted unseen give way to a person's word on the species.
    unseen = (table["origin"] == Origin.BULK.value).fill_null(False).to_numpy()
    boxed = boxed.filter(~(unseen & by_person)[boxed["image"].to_numpy()])
    return pl.concat([named.drop("origin"), boxed]), truth.known | has_species, by_person


def _counted(boxes: Boxes) -> pl.DataFrame:
    species = pl.Series(boxes.classes, dtype=pl.String).gather(boxes.label)
    each = pl.DataFrame({"image": boxes.image, "species": species})
    return each.group_by("image", "species", maintain_order=True).len("count").cast(_SCHEMA)  # type: ignore[arg-type]


def _one_spelling(rows: pl.DataFrame) -> pl.DataFrame:
    """`Red_Fox` and `red fox` are one species, spelled as it first occurs. `empty` and the like are none."""
    first: dict[str, str] = {}
    names = [name for name in rows["species"].unique(maintain_order=True) if not is_blank(name)]
    spelling = {name: first.setdefault(name_key(name), name) for name in names}
    return rows.filter(pl.col("species").is_in(names)).with_columns(pl.col("species").replace(spelling))
