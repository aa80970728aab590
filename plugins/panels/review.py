"""The Review panel beside the open image, and the operator that opens it."""

import json
from collections.abc import Collection
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import ExecutionContext, types

from wildfo import store
from wildfo.errors import WildfoError
from wildfo.labels import GENERIC_CLASSES
from wildfo.records import TRUTH, ImageRecord, Origin
from wildfo.store import appearance, marks, views
from wildfo.store.review import REVIEWED
from wildfo.workflows import overview, review

from .. import jobs, page
from ..forms import current_view
from .base import Panel, Sheet

SPECIES_KEYS = 9
MAX_FRAMES_SHOWN = 12
ORIGINS = {
    Origin.IMPORTED: "imported",
    Origin.PERSON: "by a person",
    Origin.ACCEPTED: "accepted by a person",
    Origin.BULK: "accepted in bulk, unchecked",
}

_order: dict[str, list[str]] = {}
"""The ids of the view under review. Asking the database for them at each key would take too long."""


class ReviewPanel(Panel):
    """Decide about the open image by key. Each decision is saved at once and can be undone."""

    title, icon = "Review", "rate_review"
    surfaces, component = "modal", "WildfoReview"

    def on_load(self, ctx: ExecutionContext) -> None:
        _order.clear()

    def on_decide(self, ctx: ExecutionContext) -> None:
        sheet, params = Sheet(ctx), ctx.params
        sample, label = params["sample"], params.get("label")
        selected = [each["label_id"] for each in ctx.selected_labels if each["sample_id"] == sample]
        _ids(ctx, sample)  # Before the decision, which may take the image out of the view.
        try:
            done = review.review(
                sheet.dataset,
                sample,
                params["decision"],
                run=sheet.setting("run", sheet.runs),
                label=label,
                box_ids=selected,
                sequence=bool(params.get("sequence")),
            )
        except WildfoError as error:
            return _say(ctx, str(error), tone="warning")
        if label and label not in _classes(sheet):
            appearance.tidy(sheet.dataset)
        if selected:
            ctx.ops.clear_selected_labels()
        stay = params.get("stay") or selected  # With one box renamed, others may need it too.
        last = not stay and not _move(ctx, sample, 1, done.sample_ids)
        return _say(ctx, done.words + (" That was the last image." if last else ""), changed=done.sample_ids)

    def on_move(self, ctx: ExecutionContext) -> None:
        step = ctx.params["step"]
        if not _move(ctx, ctx.params["sample"], step):
            _say(ctx, f"This is the {'last' if step > 0 else 'first'} image.", tone="info")

    def on_undo(self, ctx: ExecutionContext) -> None:
        try:
            done = review.undo_review(ctx.dataset)
        except WildfoError as error:
            return _say(ctx, str(error), tone="warning")
        if views.is_plain(view := current_view(ctx)) and view.select(done.sample_ids[0]).count():
            ctx.params["open"] = done.sample_ids[0]
        return _say(ctx, done.words, changed=done.sample_ids)

    def draw(self, sheet: Sheet) -> list[page.Block | None]:
        ctx, run = sheet.ctx, sheet.run
        if views.is_patches(current_view(ctx)):
            return [page.notice("Review works on whole images. Leave the patches view first.")]
        if not (sample := ctx.params.get("open") or ctx.params.get("sample") or ctx.current_sample):
            return [page.notice("Open an image to review it.")]
        image = review.load_image(sheet.dataset, sample, run, [marks.REASONS])
        record, offer, ids = image.record, review.suggestion(image, run), _ids(ctx, sample)
        reasons = [
            *(image.stored.get(marks.REASONS) or ()),
            *((image.stored.get(store.PROPOSALS) or {}).get("review") or ()),
        ]
        offered = [box.label for box in offer.boxes.values()]
        colours = sheet.colours()
        sheet.settings |= {
            "sample": sample,
            "open": "open" in ctx.params,
            "changed": views.as_in_app(current_view(ctx), ctx.params.get("changed", ())),
            "position": (ids.index(sample) + 1, len(ids)) if sample in ids else None,
            "where": " · ".join(str(each) for each in (record.site, record.captured_at, record.split) if each),
            "reviewed": bool(image.stored.get(REVIEWED)),
            "facts": [
                {"name": "Labels", "colour": colours[TRUTH], "text": _labels(record)},
                *(
                    [
                        {
                            "name": offer.source,
                            "colour": colours[offer.source],
                            "text": review.tally(offered) or "nothing",
                        }
                    ]
                    if offer.source
                    else []
                ),
            ],
            "fields": [field for field in (TRUTH, "species", offer.source) if field and sheet.dataset.has_field(field)],
            "reasons": reasons,
            "can_accept": bool(offered),
            "can_keep": record.boxes is not None or record.species is not None,
            "boxed": record.boxes is not None,
            "species": _classes(sheet),
            "keys": SPECIES_KEYS,
            "frames": overview.frames(sheet.dataset, record, MAX_FRAMES_SHOWN),
            "run": page.choice("run", "Run", sheet.runs, run and run.name),
            "said": ctx.params.get("said"),
        }
        return [page.notice(record.media_error, tone="error")] if record.media_error else []

    def with_jobs(self, sheet: Sheet, blocks: list[page.Block | None]) -> list[page.Block | None]:
        return blocks


class StartReview(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        about = "Go through the images of the current view with hot keys."
        return foo.OperatorConfig("review", label="wildfo: Review", description=about, view_target=False)

    def resolve_placement(self, ctx: ExecutionContext) -> types.Placement:
        return types.Placement(types.Places.SAMPLES_VIEWER_ACTIONS, types.Button(label="Review", prompt=False))

    def execute(self, ctx: ExecutionContext) -> None:
        try:
            ctx.trigger(page.ACT, self._start(ctx))
        except Exception as error:
            ctx.ops.notify(jobs.message(error), variant="error")

    def _start(self, ctx: ExecutionContext) -> page.Action:
        """A mined `queue`, the selection or the current view, from its first image that nobody has reviewed."""
        if ctx.dataset is None:
            raise WildfoError("Open a dataset first, or import one.")
        appearance.tidy(ctx.dataset)
        if ctx.current_sample and not ctx.params.get("queue"):
            return {"review": None}
        view = current = current_view(ctx)
        if queue := ctx.params.get("queue"):
            view = ctx.dataset.load_saved_view(queue)
        else:
            view = views.ungrouped(view.select(ctx.selected) if ctx.selected else view)
        if not (first := view.match({REVIEWED: None}).limit(1).values("id") or view.limit(1).values("id")):
            raise WildfoError("There is no image in this view.")
        return {"review": first[0], "view": None if view == current else views.stages(view)}


def _ids(ctx: ExecutionContext, sample: str) -> list[str]:
    """The view's images in the grid's order. In a grouped view the App's own arrows do the moving."""
    key = json.dumps(
        [ctx.request_params.get(name) for name in ("dataset_name", "view", "filters", "extended")], default=str
    )
    if sample not in _order.get(key, ()):
        view = current_view(ctx)
        _order.clear()
        _order[key] = view.values("id") if views.is_plain(view) else []
    return _order[key]


def _move(ctx: ExecutionContext, sample: str, step: int, decided: Collection[str] = ()) -> bool:
    """Turn to the next image that is still in the view, if there is one. The App cannot open any other."""
    if sample in (ids := _ids(ctx, sample)):
        for at in range(ids.index(sample) + step, len(ids) if step > 0 else -1, step):
            if ids[at] not in decided and current_view(ctx).select(ids[at]).count():
                ctx.params["open"] = ids[at]
                return True
    return False


def _say(ctx: ExecutionContext, words: str, *, tone: str = "success", changed: Collection[str] = ()) -> None:
    ctx.params["said"] = {"text": words, "tone": tone}
    ctx.params["changed"] = list(changed)[:MAX_FRAMES_SHOWN]


def _labels(record: ImageRecord) -> str:
    if record.boxes is not None:
        return (
            f"{review.tally(box.label for box in record.boxes) or 'blank'} ({ORIGINS[record.origin or Origin.PERSON]})"
        )
    if record.species is not None:
        return f"{', '.join(each.label for each in record.species) or 'blank sequence'} (no boxes)"
    return "none yet"


def _classes(sheet: Sheet) -> list[str]:
    """The box editor's classes. Where there are more than keys, the commonest come first."""
    names: list[Any] = sheet.dataset.label_schemas.get(TRUTH, {}).get("classes") or []
    survey = overview.survey(sheet.dataset, sheet.run, wait=False)[0] if len(names) > SPECIES_KEYS else None
    common = set(survey.species[:SPECIES_KEYS]) if survey else set()
    return sorted(names, key=lambda name: (name not in common, name in GENERIC_CLASSES))
