"""Which images training must not see."""

import polars as pl

from wildfo.boxes import Array
from wildfo.curation import groups
from wildfo.records import HELD_OUT


def tagged(table: pl.DataFrame) -> Array:
    """The images of `val` and `test`."""
    return table["split"].is_in(HELD_OUT).fill_null(False).to_numpy()


def relatives(table: pl.DataFrame, copies: Array) -> tuple[Array, Array]:
    """The duplicates of held-out images and their sequence-mates. Neither mask holds a held-out image itself."""
    held = tagged(table)
    duplicates = groups.pooled(copies, held)
    # A held-out picture is the same picture under another path, so the burst around that path gives it away too.
    mates = groups.pooled(copies, groups.pooled(groups.by_value(table["sequence"]), duplicates))
    return duplicates & ~held, mates & ~duplicates


def at_held_out_sites(table: pl.DataFrame) -> Array:
    """The images of sites that have held-out images and none in `train`. A split by sequence holds out no site."""
    sites = groups.by_value(table["site"])
    trained = groups.pooled(sites, table["split"].eq_missing("train").to_numpy())
    return groups.pooled(sites, tagged(table)) & ~trained
