"""What goes into a training export: which images, in which split, with which boxes under which class names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wildfo.boxes import Array, Boxes, Images
from wildfo.curation import duplicates, groups, holdout
from wildfo.errors import UsageError
from wildfo.labels import generic_class, is_blank, name_key
from wildfo.records import TRUTH, Origin

COLUMNS = (*duplicates.COLUMNS, "relative_path", "split", "site", "sequence", "origin")
BOX_ATTRIBUTES = ("iscrowd",)

MIN_SIDE = 1e-6
"""Of the frame. A smaller box is written as zero."""

SELECTED, REPLAYED, HELD = "selected", "replay", "held out"
UNBOXED = "nobody has boxed them"


@dataclass(frozen=True)
class TrainingSet:
    """Images with their final `split` and their `source`: selected, replay or held out."""

    table: pl.DataFrame
    boxes: Boxes
    left_out: pl.DataFrame
    """The images that were asked for and cannot be used, each with a `reason`."""
    notes: Counter[str]


def class_names(
    present: Sequence[str], order: Sequence[str], rename: Mapping[str, str], any_animal: bool
) -> tuple[list[str], dict[str, str]]:
    """The export's classes and the new name of each present one. Spellings of one name become one class.

    Classes keep their places in `order`, so that their numbers stay the same from round to round.
    """
    known = {name_key(name) for name in present}
    for old, new in rename.items():
        if name_key(old) not in known:
            raise UsageError(f"There is no class {old!r} to rename. Classes: {', '.join(sorted(set(present)))}.")
        if not new.strip():
            raise UsageError(f"The class {old!r} needs a new name.")
    wanted = {name_key(old): new.strip() for old, new in rename.items()}
    spelling = {name_key(name): name for name in (*reversed(order), *wanted.values())}
    names = {}
    for name in present:
        new = wanted.get(name_key(name)) or (generic_class(name) if any_animal and not is_blank(name) else name)
        names[name] = spelling.setdefault(name_key(new), new)
    place = {key: number for number, key in enumerate(dict.fromkeys(map(name_key, order)))}
    classes = sorted(set(map(name_key, names.values())), key=lambda key: (place.get(key, len(place)), key))
    return [spelling[key] for key in classes], names


def plan(
    images: Images, chosen: Array, earlier: Array, *, replay: float = 0.0, near_duplicates: bool = True, seed: int = 0
) -> TrainingSet:
    """Fill `train` from the chosen images, and `val` and `test` from all.

    Args:
        images: the whole dataset, with `COLUMNS`, its ground truth, and whether a box is `unnamed` or `flagged`.
        chosen: the images for training.
        earlier: the images that earlier rounds trained on. With those tagged `train`, they can be replayed.
        replay: how many of those to add per chosen image.
        near_duplicates: whether to look for resized or re-saved copies of held-out images too.
        seed: of the replay's draw.
    """
    table, truth = duplicates.fingerprinted(images.table), images.boxes[TRUTH]
    held = holdout.tagged(table)
    boxes = _framed(truth)
    crowded = np.bincount(truth.image, truth.extra["iscrowd"].astype(bool), len(table)) > 0
    faults = {
        UNBOXED: ~truth.known,
        "their file is missing, unreadable or replaced": table["media_error"].is_not_null().to_numpy(),
        "a box has no label": table["unnamed"].to_numpy(),
        "all their true boxes are suppressed": table["flagged"].to_numpy() & (truth.counts == 0),
        "their boxes have no area": (truth.counts > 0) & (boxes.counts == 0),
        "they hold a crowd box, which YOLO labels cannot express": crowded,
        "held out, but their boxes were accepted unseen": held & table["origin"].eq_missing(Origin.BULK).to_numpy(),
    }
    sound = ~np.any(list(faults.values()), axis=0)
    replayable = (earlier | table["split"].eq_missing("train").to_numpy()) & ~chosen & (replay > 0)
    copies = duplicates.exact(table)
    if near_duplicates:
        involved = held | (sound & (chosen | replayable))
        copies[involved] = copies.max(initial=0) + 1 + duplicates.exact_and_near(table.filter(involved), held[involved])
        copies = groups.joined(copies, duplicates.exact(table))
    duplicate, mate = holdout.relatives(table, copies)
    faults = {"duplicates of a val or test image": duplicate, "in a sequence with a val or test image": mate} | faults
    strays = holdout.at_held_out_sites(table) & ~held
    # Where only val or test was tagged, by hand, all the rest is meant for train.
    withheld = strays & table["split"].eq_missing("train").any()
    faults["untagged, at a site of val or test: `wildfo split` assigns them"] = withheld
    usable = sound & ~duplicate & ~mate & ~withheld

    selected = chosen & usable & ~held
    pool = np.flatnonzero(replayable & usable & ~held)
    wanted = int(min(len(pool), np.ceil(replay * selected.sum()))) if selected.any() else 0
    kept = selected | (held & usable)
    kept[_draw(boxes, pool, wanted, seed)] = True

    asked = (chosen | held) & ~usable
    reasons = pl.Series("reason", list(faults)).gather(np.argmax([mask[asked] for mask in faults.values()], axis=0))
    notes = Counter(
        {
            "boxes without area dropped": int((truth.counts - boxes.counts)[kept].sum()),
            "untagged images in train that share a site with val or test": int((strays & kept).sum()),
        }
    )
    placed = table.with_columns(
        split=pl.when(pl.Series(held)).then("split").otherwise(pl.lit("train")),
        source=pl.Series([REPLAYED, SELECTED, HELD]).gather(selected + 2 * held),
    )
    return TrainingSet(placed.filter(kept), boxes.on_images(kept), placed.filter(asked).with_columns(reasons), +notes)


def _framed(boxes: Boxes) -> Boxes:
    """Cut to the frame: Ultralytics drops a whole image for one box that passes its edge."""
    low = np.clip(boxes.xywh[:, :2], 0, 1)
    sides = np.clip(boxes.xywh[:, :2] + boxes.xywh[:, 2:], 0, 1) - low
    return replace(boxes, xywh=np.hstack([low, sides]), extra={}).where((sides >= MIN_SIDE).all(axis=1))


def _draw(boxes: Boxes, pool: Array, count: int, seed: int) -> Array:
    """A random sample with the pool's mix of classes and blanks, which starts with one image of each."""
    if not count:
        return pool[:0]
    sizes = np.bincount(boxes.label, minlength=len(boxes.classes))
    rarity = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    rarest = np.zeros(len(boxes.known), dtype=np.int64)
    np.maximum.at(rarest, boxes.image, rarity[boxes.label])
    strata = rarest[pool]
    place = groups.places(strata, np.random.default_rng(seed).permutation(len(pool)))
    return pool[np.argsort(place / np.bincount(strata)[strata], kind="stable")[:count]]
