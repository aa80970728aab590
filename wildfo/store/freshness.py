"""Whether a stored evaluation still describes its images, found out with as little reading as possible."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import fiftyone as fo
import polars as pl

from wildfo.memory import rare_gc
from wildfo.store import evaluations, scoring
from wildfo.store.datasets import samples
from wildfo.store.documents import now
from wildfo.store.evaluations import Stored
from wildfo.store.selection import Selection

LATE_WRITE = timedelta(minutes=1)
"""A sample's stamp is made before it is written, so an edit may reach the database this much later."""


def states(dataset: fo.Dataset, stored: Sequence[Stored], most: int | None = None) -> Iterator[str]:
    """`current`, `stale` or `unfinished` for each; `unchecked` if a dataset of over `most` images must be read."""
    started, signature = now(), scoring.signature(Selection(dataset))
    for each in stored:
        if not each.finished:
            yield "unfinished"
            continue
        last = evaluations.last_check(dataset, each)
        if last["signature"] == signature:
            stale = last["stale"]
        elif most and samples(dataset).estimated_document_count() > most:
            yield "unchecked"
            continue
        else:
            stale = _has_changed(dataset, each, last.get("verified"))
            verified = {} if stale else {"verified": (started - LATE_WRITE).isoformat()}
            evaluations.record_check(dataset, each, signature=signature, stale=stale, **verified)
        yield "stale" if stale else "current"


@rare_gc()
def _has_changed(dataset: fo.Dataset, stored: Stored, verified: str | None) -> bool:
    run, since = stored.settings.run, datetime.fromisoformat(verified) if verified else datetime(1970, 1, 1)
    selection = evaluations.stored_scope(dataset, stored).selection
    scorable, then = scoring.scorable(selection, [run]), evaluations.load_table(dataset, stored, "images")
    current = scoring.stamps(scorable)
    if not current["id"].equals(then["id"]):
        return True
    stamp = pl.col(scoring.STAMP)
    touched = current.with_columns(then["digest"]).filter(stamp != then[scoring.STAMP], stamp > since)
    # The newest edits are the likeliest to be a person's, after a job that touched every image.
    touched = touched.sort(scoring.STAMP, descending=True)
    for some in touched.iter_slices(scoring.PAGE_IMAGES):
        digests = dict(some.select("id", "digest").rows())
        for page in scoring.pages(selection.whole().only(digests), run, raw=stored.settings.raw):
            if any(digests[image] != digest for image, digest in page.table.select("id", "digest").rows()):
                return True
    return False
