"""Sets of images that wildfo marks for a person to look at: a tag, a saved view, and mining's scores and reasons."""

from collections.abc import Iterable, Sequence

import fiftyone as fo
from fiftyone.core.utils import to_slug

from wildfo.errors import UsageError, WildfoError
from wildfo.records import SPLITS
from wildfo.store import attached
from wildfo.store.catalog import Catalog
from wildfo.store.datasets import declare, samples
from wildfo.store.selection import Selection
from wildfo.store.writing import add_tag, remove_tag, update, update_all

SCORE, REASONS = "hard_score", "hard_reasons"

_HELD_OUT_SPELLINGS = {"val": "val", "validation": "val", "test": "test", "testing": "test"}

_MARKS = Catalog("marks", str)
"""The tags that wildfo made and may therefore replace, each with its description."""


def check_name(dataset: fo.Dataset, name: str) -> None:
    """Refuse a name that is not fit for a tag and a saved view, or under which the user keeps something."""
    try:
        slug = to_slug(name)
    except ValueError:
        raise UsageError(f"{name!r} cannot name a saved view. Use letters or digits.") from None
    if name.lower() in SPLITS:
        raise UsageError(f"{name!r} is a split. Choose another name with --save-as.")
    ours = name in _MARKS.read(dataset)
    views = [view for view in dataset.list_saved_views() if to_slug(view) == slug and not (ours and view == name)]
    if views or (not ours and Selection(dataset).tagged(name).count()):
        raise UsageError(
            f"{dataset.name!r} already has a tag or saved view named {name!r} that would be lost. "
            "Choose another name with --save-as."
        )


def check_split_tags(dataset: fo.Dataset) -> None:
    """Refuse images that are held out under another spelling, such as FiftyOne's own `validation`."""
    unsplit = Selection(dataset).lacking("tags", SPLITS)
    for tag in filter(None, samples(dataset).distinct("tags")):
        if (split := _HELD_OUT_SPELLINGS.get(tag.lower())) and tag != split and unsplit.tagged(tag).count():
            raise WildfoError(
                f"Some images are tagged {tag!r} but not {split!r}, so they could end up in train. Tag them {split!r} "
                f"too or, if {tag!r} is no split, rename that tag."
            )


def save(dataset: fo.Dataset, name: str, ids: Sequence[str], description: str, sort_by: str, *, reverse: bool) -> None:
    """Make these images the only ones with a tag, and save a view of that tag under the same name."""
    _MARKS.write(dataset, {name: description})
    whole = Selection(dataset)
    remove_tag(whole, name)
    add_tag(whole.only(ids), name)
    view = dataset.match_tags(name)
    if dataset.has_sample_field(sort_by):
        # An index would be kept up on each of a million writes, to sort a few hundred images.
        view = view.sort_by(sort_by, reverse=reverse, create_index=False)
    attached.save_view(dataset, name, view, description)


def write_scores(dataset: fo.Dataset, scores: Iterable[tuple[str, float, list[str]]]) -> None:
    """Replace the last mining pass with these ids, scores and reasons."""
    declare(dataset, {SCORE: fo.FloatField(), REASONS: fo.ListField(fo.StringField())})
    if samples(dataset).find_one({SCORE: {"$ne": None}}, {"_id": 1}):
        update_all(Selection(dataset).lacking(SCORE, [None]), {SCORE: None, REASONS: []})
    update(dataset, ((sample, {SCORE: score, REASONS: reasons}) for sample, score, reasons in scores))
