"""Figures as tables and sentences, for the terminal, the App and the report."""

import math
from collections.abc import Mapping, Sequence

from wildfo.display import Block, Table, cell_text, counted
from wildfo.evaluation.bootstrap import Interval
from wildfo.evaluation.classes import listed
from wildfo.evaluation.comparison import METRICS, Difference
from wildfo.evaluation.figures import NOTHING, Counts, Figures
from wildfo.evaluation.thresholds import Point

MATRIX_CLASSES = 12
"""With more, the commonest confusions are listed instead."""
ROWS_SHOWN = 15

_OVERALL = ("map50", "map50_95", "precision", "recall", "f1")


def span(interval: Interval, sign: str = "") -> str:
    return "no interval" if math.isnan(interval[0]) else "{:{sign}.3f} to {:{sign}.3f}".format(*interval, sign=sign)


def estimate(value: float, interval: Interval) -> str:
    return cell_text(value) if math.isnan(interval[0]) else f"{value:.3f} ({interval[0]:.3f}–{interval[1]:.3f})"


def _estimate(figures: Counts, name: str) -> str:
    return estimate(getattr(figures, name), figures.intervals[name])


def classes(figures: Figures) -> Table:
    rows: list[Sequence[object]] = [
        (name, each.boxes, each.fp, each.fn, each.precision, each.recall, each.f1, each.ap50, each.ap50_95)
        for name, each in figures.classes.items()
    ]
    totals = figures.boxes, figures.fp, figures.fn, figures.precision, figures.recall, figures.f1
    return Table(
        f"{figures.run} on {counted(figures.images, 'image')}, at confidence {figures.threshold:g} (AP uses every box)",
        ("class", "true boxes", "false", "missed", "precision", "recall", "F1", "AP50", "AP50-95"),
        [*rows, ("(all)", *totals, figures.map50, figures.map50_95)],
    )


def confusion(figures: Figures) -> list[Table]:
    labels, matrix = figures.confusion.labels, figures.confusion.matrix
    if len(labels) <= MATRIX_CLASSES + 1:
        rows: list[Sequence[object]] = [(name, *row) for name, row in zip(labels, matrix, strict=True)]
        rows[-1] = (*rows[-1][:-1], None)
        return [Table(f"What {figures.run} called each true box", ("true \\ predicted", *labels), rows)]
    cells = [
        (true, predicted, count)
        for true, row in zip(labels, matrix, strict=True)
        for predicted, count in zip(labels, row, strict=True)
        if count and true != predicted and NOTHING not in (true, predicted)
    ]
    cells.sort(key=lambda cell: -cell[2])
    title = f"{figures.run}'s commonest confusions"
    return [Table(title, ("true", "predicted", "boxes"), cells[:ROWS_SHOWN])] if cells else []


def runs(figures: Mapping[str, Figures], *, intervals: bool = False) -> Table:
    cell = _estimate if intervals else getattr
    return Table(
        "Runs, with 95% intervals" if intervals else "Runs",
        ("run", "images", "threshold", *(METRICS[name] for name in _OVERALL)),
        [(run, each.images, each.threshold, *(cell(each, name) for name in _OVERALL)) for run, each in figures.items()],
    )


def classes_by_run(figures: Mapping[str, Figures]) -> Table:
    boxes = {name: each.boxes for run in figures.values() for name, each in run.classes.items() if each.boxes}
    rows = [
        (
            name,
            count,
            *(_estimate(run.classes[name], "ap50") if name in run.classes else None for run in figures.values()),
        )
        for name, count in sorted(boxes.items())
    ]
    return Table("AP50 by class", ("class", "true boxes", *figures), rows)


def errors(figures: Figures) -> Table:
    return Table(
        f"{figures.run}'s errors at confidence {figures.threshold:g}, and the mAP50 that each kind costs",
        ("error", "count", "mAP50 lost"),
        [(kind, each.count, each.ap_cost) for kind, each in figures.errors.items()],
    )


def slices(figures: Figures, most: int | None = ROWS_SHOWN) -> list[Table]:
    tables = []
    for dimension, parts in figures.slices.items():
        names, title = list(parts), f"{figures.run} by {dimension}"
        if most and len(names) > most:
            names = sorted(names, key=lambda name: -(parts[name].fp + parts[name].fn))[:most]
            title += f": the {most} of {len(parts):,} with the most errors"
        rows = [
            (name, part.images, part.boxes, part.fp, part.fn, part.precision, part.recall, part.map50)
            for name, part in ((name, parts[name]) for name in names)
        ]
        columns = (dimension, "images", "true boxes", "false", "missed", "precision", "recall", "mAP50")
        tables.append(Table(title, columns, rows))
    return tables


def screening(figures: Figures) -> list[Block]:
    rows, sentences, goal = [], [], f"{figures.goals.recall * 100:g}%"
    for level, each in figures.screening.items():
        recall, rate = (estimate(getattr(each, name), each.intervals[name]) for name in ("recall", "false_alarm_rate"))
        rows.append((level, each.animals, each.missed, recall, each.blanks, each.false_alarms, rate))
        if each.saving_threshold is not None:
            sentences.append(
                f"At confidence {each.saving_threshold:g}, {figures.run} keeps at least {goal} of the {level}s with "
                f"animals and saves {each.saved:.0%} of the review ({round(each.saved * each.total):,} of "
                f"{counted(each.total, level)})."
            )
        elif each.animals:
            sentences.append(f"No threshold of {figures.run} keeps {goal} of the {level}s with animals.")
    columns = ("per", "with animals", "missed", "recall", "blank", "false alarms", "false alarm rate")
    return [Table(f"{figures.run}: animal or blank, at confidence {figures.threshold:g}", columns, rows), *sentences]


def thresholds(figures: Figures) -> Table:
    def cell(point: Point | None) -> str:
        return f"{point.threshold:.3f} (P {point.precision:.2f}, R {point.recall:.2f})" if point else "out of reach"

    goals = figures.goals
    return Table(
        f"Thresholds for {figures.run}, with the precision and recall that each gives on these images",
        ("class", "true boxes", "best F1", f"for recall {goals.recall:g}", f"for precision {goals.precision:g}"),
        [
            (name, figures.classes[name].boxes, *map(cell, (each.best_f1, each.for_recall, each.for_precision)))
            for name, each in figures.thresholds.items()
        ],
    )


def diagnosis(figures: Figures) -> list[Block]:
    if not figures.boxes:
        return [*screening(figures), *figures.notes]
    return [errors(figures), *slices(figures), thresholds(figures), *screening(figures), *figures.notes]


def differences(found: Sequence[Difference]) -> list[Table]:
    rows = [
        (
            f"{each.run} − {each.against}",
            METRICS[each.metric],
            f"{each.value:+.3f}",
            span(each.interval, "+"),
            each.verdict,
        )
        for each in found
        if each.label is None
    ]
    return (
        [Table("Paired differences", ("runs", "figure", "difference", "95% interval", "verdict"), rows)] if rows else []
    )


def verdicts(figures: Mapping[str, Figures], found: Sequence[Difference]) -> list[str]:
    """One sentence for each pair, and one on how far the intervals reach."""
    sentences = []
    for each in (each for each in found if each.metric == "map50"):
        gap = f"mAP50 {each.value:+.3f}, {span(each.interval, '+')}"
        if each.verdict == "unknown":
            sentence = f"There is too little independent data to tell {each.run} from {each.against} ({gap})."
        elif each.verdict == "noise":
            sentence = f"The difference between {each.run} and {each.against} is within the noise ({gap})."
        else:
            sentence = f"{each.run} is better than {each.against} ({gap})."
        for verdict in ("better", "worse"):
            mine = [other for other in found if (other.against, other.verdict) == (each.against, verdict)]
            if names := [other.label for other in mine if other.label]:
                sentence += f" Class by class, {each.run} looks {verdict} for {listed(names)}."
        sentences.append(sentence)
    first = next(iter(figures.values()))
    reach = {
        "site": "They allow for how much sites differ.",
        "sequence": "They hold for these sites; new sites may differ more.",
        "image": "They are too narrow if many images show the same scene.",
    }
    several = (
        f" Those of differences are widened for comparing {len(figures)} runs." if len(figures) > 2 and found else ""
    )
    return [
        *sentences,
        f"Intervals resample {counted(first.groups, first.resampled)}. {reach[first.resampled]}{several}",
    ]
