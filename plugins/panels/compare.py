"""The Compare panel."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import fiftyone as fo
import numpy as np

from wildfo import store
from wildfo.display import cell_text, counted
from wildfo.evaluation.figures import Counts, Figures
from wildfo.records import HELD_OUT, TRUTH
from wildfo.store import summaries
from wildfo.workflows import evaluations, overview
from wildfo.workflows.compare import Comparison
from wildfo.workflows.evaluations import Listed

from .. import page
from .base import Panel, Sheet, next_step, start_by_predicting

ALL_CLASSES = "mean of all classes"
METRICS = {"AP50": "ap50", "AP50-95": "ap50_95", "precision": "precision", "recall": "recall", "F1": "f1"}
OUTCOMES = {"precision": "fp", "recall": "fn"}
"""What a click on a figure shows. For the others it is any error."""
WORDS = {"fp": "false alarms", "fn": "misses", "error": "errors"}
MAX_PAIRS = 6


@dataclass(frozen=True)
class Side:
    """One run in the comparison."""

    name: str
    key: str
    figures: Figures
    colour: str

    def show(self, **which: object) -> page.Action:
        return page.show(key=self.key, **which)

    def figure(self, counts: Counts, metric: str, label: str | None = None) -> page.Block:
        outcome, value, interval = OUTCOMES.get(metric, "error"), getattr(counts, metric), counts.intervals.get(metric)
        title = f"{WORDS[outcome]} of {self.name}" + (f" on {label}" if label else "")
        return page.cell(value, self.show(outcome=outcome, label=label), value=value, interval=interval, title=title)


class ComparePanel(Panel):
    """Evaluated runs side by side, with 95% intervals. Click any number or mark to see its images."""

    title, icon = "Compare", "compare_arrows"

    def draw(self, sheet: Sheet) -> list[page.Block | None]:
        if not sheet.runs:
            return [start_by_predicting()]
        scopes, chosen = _listed(sheet)
        if not (finished := [each for each in chosen if each.state != "unfinished"]):
            if summaries.has(sheet.dataset, TRUTH):
                advice = next_step("No run is evaluated yet.", "Evaluate", page.prompt("evaluate"))
            else:
                advice = next_step("Scores need labels. Mine some images and review them.", "Mine", page.prompt("mine"))
            return [advice, _disagreements(list(sheet.runs))]
        conf, colours = _conf(sheet), sheet.colours()
        comparison = _opened(sheet.dataset.name, tuple((each.key, each.created) for each in finished), conf)
        sides = [
            Side(name, each.key, figures, "#8f9aa8" if each.raw else colours.get(each.run, "#8f9aa8"))
            for each, (name, figures) in zip(finished, comparison.runs.items(), strict=True)
        ]
        names = [side.name for side in sides]
        one = sides[names.index(sheet.setting("side", names, names[0]))]
        sheet.settings["threshold"] = conf
        controls = page.row(
            page.choice("scope", "Images", scopes, chosen[0].scope),
            page.slider("conf", "Threshold", one.figures.threshold),
            None if conf is None else page.button("Reset", page.event("on_setting", name="conf", value=None)),
            page.button("Evaluate", page.prompt("evaluate")),
            page.button("Report", page.prompt("report")),
        )
        return [
            _freshness(sheet, chosen),
            controls,
            _headline(sheet, sides, comparison),
            page.columns(_classes(sheet, sides), _curves(sheet, sides)),
            _confusion(one, names),
            _errors(sides),
            page.columns(_slices(sheet, sides), _speed(sides, comparison)),
            _screening(sides),
            _disagreements([each.run for each in finished if not each.raw]),
        ]

    def images(self, sheet: Sheet, **which: Any) -> fo.DatasetView:
        dataset, conf = sheet.dataset, _conf(sheet)
        if pair := which.get("disagree"):
            sheet.ctx.ops.set_active_fields(pair)
            return sheet.listed(overview.disagreements(dataset, [sheet.runs[name] for name in pair], conf))
        finished = {each.key: each for each in _listed(sheet)[1] if each.state != "unfinished"}
        if "true" in which or "predicted" in which:
            true, predicted = which.pop("true", None), which.pop("predicted", None)
            which |= {"confusion": (true, predicted)} if true and predicted else {"label": true or predicted}
        ids = evaluations.images_behind(dataset, conf=conf, beside=finished, **which)
        sheet.ctx.ops.set_active_fields([TRUTH, finished[which["key"]].run])
        return sheet.listed(ids)


def _listed(sheet: Sheet) -> tuple[list[str], list[Listed]]:
    """The scopes, and the evaluations of the chosen one."""
    listed = evaluations.list_evaluations(sheet.dataset, quick=not sheet.wait).evaluations
    scopes = list(dict.fromkeys(each.scope for each in reversed(listed)))[::-1]
    scope, order = sheet.setting("scope", scopes), list(sheet.runs)
    chosen = [each for each in listed if each.scope == scope and each.run in order]
    return scopes, sorted(chosen, key=lambda each: (order.index(each.run), each.key))


def _conf(sheet: Sheet) -> float | None:
    return sheet.ctx.panel.get_state("conf")


@lru_cache(maxsize=8)
def _opened(dataset: str, versions: tuple[tuple[str, object], ...], conf: float | None) -> Comparison:
    return evaluations.open_evaluations(dataset, [key for key, _ in versions], conf=conf)


def _freshness(sheet: Sheet, chosen: list[Listed]) -> page.Block | None:
    sheet.latest((None, all(each.state != "unchecked" for each in chosen)))
    if not (keys := [each.key for each in chosen if each.state in ("stale", "unfinished")]):
        return None
    refresh = page.button("Refresh", page.execute("refresh_evaluations", keys=keys), primary=True)
    return page.notice("Labels or boxes have changed since these scores were made.", refresh, tone="warning")


def _name(side: Side) -> page.Block:
    return page.cell(side.name, side.show(), colour=side.colour, title=f"images scored for {side.name}")


def _headline(sheet: Sheet, sides: list[Side], comparison: Comparison) -> page.Block:
    metrics = {"mAP50": "map50", "mAP50-95": "map50_95", "precision": "precision", "recall": "recall", "F1": "f1"}
    rows = [[_name(side), *(side.figure(side.figures, metric) for metric in metrics.values())] for side in sides]
    first, notes = sides[0].figures, comparison.notes
    held_out = [
        page.button(f"Evaluate on {tag}", page.prompt("evaluate", tag=tag))
        for tag in HELD_OUT
        if store.Selection(sheet.dataset).tagged(tag).count()
    ]
    warnings = [page.notice(note, *held_out[-1:], tone="warning") for note in notes if note.startswith("Warning")]
    others = [page.hint(note) for note in notes if not note.startswith("Warning")]
    return page.section(
        "Runs",
        page.table(["", *metrics], rows),
        *map(page.text, comparison.verdicts()[:MAX_PAIRS]),
        *warnings[:1],
        page.section("Notes", *warnings[1:], *others, folded=True) if warnings[1:] or others else None,
        about=f"{counted(first.images, 'image')}; 95% intervals by {first.resampled}",
    )


def _series(sides: list[Side]) -> dict[str, str]:
    return {side.name: side.colour for side in sides}


def _labels(sides: list[Side]) -> list[str]:
    """The commonest first."""
    boxes = {label: each.boxes for side in sides for label, each in side.figures.classes.items()}
    return sorted(boxes, key=lambda label: (-boxes[label], label))


def _classes(sheet: Sheet, sides: list[Side]) -> page.Block:
    name = sheet.setting("metric", METRICS, "AP50")
    rows = [
        (
            page.cell(label, sides[0].show(label=label)),
            [
                side.figure(side.figures.classes[label], METRICS[name], label)
                if label in side.figures.classes
                else page.cell(None)
                for side in sides
            ],
        )
        for label in _labels(sides)
    ]
    return page.section("By class", page.choice("metric", "", METRICS, name), page.bars(_series(sides), rows, max=1))


def _curves(sheet: Sheet, sides: list[Side]) -> page.Block:
    options = [ALL_CLASSES, *_labels(sides)]
    chosen = sheet.setting("curve", options, ALL_CLASSES)
    label, series = None if chosen == ALL_CLASSES else chosen, []
    for side in sides:
        classes = side.figures.classes
        if found := [each for name, each in classes.items() if each.boxes and label in (None, name)]:
            precision = np.mean([each.curve for each in found], axis=0)
            line = list(
                zip(np.linspace(0, 1, len(precision)).round(2).tolist(), precision.round(3).tolist(), strict=True)
            )
            x = float(np.mean([each.recall for each in found]))
            y = float(np.mean([each.precision for each in found if each.tp + each.fp] or [0]))
            title = f"errors of {side.name} at {side.figures.threshold:g}" + (f" on {label}" if label else "")
            point = page.cell("", side.show(outcome="error", label=label), x=x, y=y, title=title)
            series.append({"name": side.name, "colour": side.colour, "line": line, "points": [point]})
    chart = page.plot("recall", "precision", series, x_range=(0, 1), y_range=(0, 1))
    about = "dot: at threshold"
    return page.section("Precision and recall", page.choice("curve", "", options, chosen), chart, about=about)


def _confusion(side: Side, names: list[str]) -> page.Block:
    confusion = side.figures.confusion
    *classes, nothing = confusion.labels
    across, down = (
        [
            *(page.cell(label, side.show(**{axis: label}), title=f"{words} {label}") for label in classes),
            page.cell(nothing, None, title=alone, key={axis: nothing}),
        ]
        for axis, words, alone in (("predicted", "predicted", "missed"), ("true", "labelled", "nothing labelled"))
    )
    chart = page.matrix(across, down, confusion.matrix, shares=True, diagonal=True, unit="boxes")
    about = "rows are labels, columns predictions; % of each row"
    return page.section("Confusion", page.choice("side", "", names, side.name), chart, about=about)


def _errors(sides: list[Side]) -> page.Block:
    rows = [
        (
            page.cell(kind, sides[0].show(outcome=kind), title=f"{kind}: {sides[0].name}"),
            [
                page.cell(
                    (error := side.figures.errors[kind]).count,
                    side.show(outcome=kind),
                    value=error.count,
                    note=cell_text(error.ap_cost),
                    title=f"{kind}: {side.name}",
                )
                for side in sides
            ],
        )
        for kind in sides[0].figures.errors
    ]
    return page.section("Errors", page.bars(_series(sides), rows), about="boxes, and the mAP50 that they cost")


def _speed(sides: list[Side], comparison: Comparison) -> page.Block | None:
    series = []
    for side in sides:
        if (cost := comparison.costs[side.name]).images_per_second and not np.isnan(side.figures.map50):
            point = side.figure(side.figures, "map50") | {"text": side.name, "x": cost.images_per_second}
            series.append({"colour": side.colour, "points": [point | {"y": side.figures.map50}]})
    chart = page.plot("images a second", "mAP50", series, from_zero=True)
    return page.section("Accuracy and speed", chart, about="as each was run") if series else None


def _slices(sheet: Sheet, sides: list[Side]) -> page.Block | None:
    if not (dimensions := list(sides[0].figures.slices)):
        return None
    dimension = sheet.setting("slices", dimensions, dimensions[0])
    metrics = {"recall": "recall", "precision": "precision", "mAP50": "map50"}
    metric = metrics[name := sheet.setting("slice_metric", metrics, "recall")]
    outcome, rows = OUTCOMES.get(metric, "error"), []
    for part, first in sides[0].figures.slices[dimension].items():
        cells = []
        for side in sides:
            value = getattr(side.figures.slices.get(dimension, {}).get(part), metric, None)
            on = None if value is None else side.show(outcome=outcome, within=(dimension, part))
            cells.append(page.cell(value, on, value=value, title=f"{WORDS[outcome]} of {side.name}: {part}"))
        rows.append((page.cell(part, sides[0].show(within=(dimension, part)), note=f"{first.boxes:,}"), cells))
    controls = page.row(
        page.choice("slice_metric", "", metrics, name), page.choice("slices", "by", dimensions, dimension)
    )
    return page.section("Slices", controls, page.bars(_series(sides), rows, max=1), about="with their numbers of boxes")


def _screening(sides: list[Side]) -> page.Block | None:
    rows = [
        [
            _name(side),
            f"{level}s",
            page.cell(
                each.missed, side.show(outcome=f"missed {level}"), note=f"of {each.animals:,}", title=f"missed {level}s"
            ),
            page.cell(
                each.false_alarms,
                side.show(outcome=f"false alarm {level}"),
                note=f"of {each.blanks:,}",
                title=f"blank {level}s with a detection",
            ),
        ]
        for side in sides
        for level, each in side.figures.screening.items()
    ]
    table = page.table(["", "", "animals missed", "false alarms on blanks"], rows)
    return page.section("Animal or blank", table) if rows else None


def _disagreements(runs: list[str]) -> page.Block | None:
    pairs = list(combinations(list(dict.fromkeys(runs))[::-1], 2))[:MAX_PAIRS]
    buttons = [
        page.button(f"{b} and {a}", page.show(disagree=[b, a])) | {"title": f"where {b} and {a} disagree"}
        for a, b in pairs
    ]
    about = "on any image, labelled or not"
    return page.section("Where runs disagree", page.row(*buttons), about=about) if buttons else None
