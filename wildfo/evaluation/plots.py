"""The report's plots, as SVG."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import cycle
from warnings import catch_warnings, filterwarnings

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wildfo.evaluation.bootstrap import NO_INTERVAL
from wildfo.evaluation.curves import RECALLS
from wildfo.evaluation.error_types import ERRORS
from wildfo.evaluation.figures import NOTHING, Figures
from wildfo.survey.activity import CURVE_HOURS, Activity
from wildfo.survey.effort import Rate

WIDTH_INCHES = 10
PANELS = 12
ROWS = 25
"""A plot shows this many of the commonest classes at most. The tables have them all."""
LABEL_CHARACTERS = 28

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")  # For colour-blind eyes too.
_STYLE = {
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.parse_math": False,  # Class names are text, dollars and all.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#999999",
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw every plot inside this."""
    with matplotlib.rc_context(_STYLE), catch_warnings():  # type: ignore[arg-type]
        filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        yield


def average_precision(runs: Mapping[str, Figures]) -> bytes:
    names = _commonest(runs, ROWS)
    figure, (axes,) = _figure(0.9 + (len(names) + 1) * (0.16 + 0.1 * len(runs)))
    for (run, figures), colour, offset in zip(runs.items(), cycle(_COLOURS), _offsets(len(runs)), strict=False):
        points = [(figures.map50, *figures.intervals["map50"])] + [
            (each.ap50, *each.intervals["ap50"]) if (each := figures.classes.get(name)) else (np.nan, *NO_INTERVAL)
            for name in names
        ]
        value, low, high = np.array(points).T
        rows = np.arange(len(points)) + offset
        axes.hlines(rows, low, high, color=colour, linewidth=1.5)
        axes.plot(value, rows, "o", color=colour, markersize=5, label=_short(run))
    _rows(axes, ["all (mAP50)", *names], "AP50, with its 95% interval")
    axes.set_xlim(right=min(axes.get_xlim()[1], 1.005))
    return _svg(figure, legend=axes)


def precision_recall(runs: Mapping[str, Figures]) -> bytes:
    figure, panels = _small_multiples(names := _commonest(runs, PANELS))
    for name, axes in zip(names, panels, strict=True):
        for (run, figures), colour in zip(runs.items(), cycle(_COLOURS), strict=False):
            if each := figures.classes.get(name):
                axes.plot(RECALLS, each.curve, color=colour, linewidth=1.4, label=_short(run))
                axes.plot(each.recall, each.precision, "o", color=colour, markersize=5)
        axes.set(xlim=(0, 1.02), ylim=(0, 1.03), xlabel="recall", ylabel="precision")
    return _svg(figure, legend=panels[0])


def errors(runs: Mapping[str, Figures]) -> bytes:
    kinds = [kind.words for kind in ERRORS]
    figure, panels = _figure(1.6 + 0.5 * len(runs), columns=2)
    for axes, field, title in zip(panels, ("count", "ap_cost"), ("errors at the threshold", "mAP50 lost"), strict=True):
        for (run, figures), colour, offset in zip(runs.items(), cycle(_COLOURS), _offsets(len(runs)), strict=False):
            values = [getattr(figures.errors[kind], field) for kind in kinds]
            bars = axes.barh(np.arange(len(kinds)) + offset, values, 0.7 / len(runs), color=colour, label=_short(run))
            axes.bar_label(bars, fmt="{:,.0f}" if field == "count" else "{:.3f}", padding=3, fontsize=8)
        _rows(axes, kinds, title)
        axes.margins(x=0.12)
    return _svg(figure, legend=panels[0])


def confusion(figures: Figures) -> bytes:
    labels, matrix = figures.confusion.labels, np.array(figures.confusion.matrix)
    busiest = np.argsort(-(matrix.sum(axis=0) + matrix.sum(axis=1))[:-1], kind="stable")[:ROWS]
    shown = [*sorted(busiest), labels.index(NOTHING)]
    shares = (matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    matrix, names = matrix[np.ix_(shown, shown)], [_short(labels[index]) for index in shown]
    figure, (axes,) = _figure(1.3 + 0.3 * len(shown))
    axes.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.15, edgecolors="white")
    for row, column in np.argwhere(matrix):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column + 0.5, row + 0.5, f"{matrix[row, column]:,}", ha="center", va="center", color=colour, size=8)
    axes.set_xticks(np.arange(len(shown)) + 0.5, names, rotation=35, ha="right")
    axes.set_yticks(np.arange(len(shown)) + 0.5, names)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(shown), 0))
    return _svg(figure)


def detection_rates(rates: Sequence[Rate]) -> bytes:
    rates = sorted(rates, key=lambda rate: -(rate.per_100_trap_nights or 0))[:ROWS]
    figure, (axes,) = _figure(0.8 + 0.26 * len(rates))
    bars = axes.barh(range(len(rates)), [rate.per_100_trap_nights or 0 for rate in rates], 0.65, color=_COLOURS[2])
    axes.bar_label(bars, fmt="{:,.1f}", padding=3, fontsize=8)
    _rows(axes, [rate.species for rate in rates], "independent events per 100 trap nights")
    return _svg(figure)


def activity(curves: Sequence[Activity]) -> bytes:
    curves = sorted(curves, key=lambda curve: -curve.events)[:PANELS]
    figure, panels = _small_multiples([curve.species for curve in curves])
    for curve, axes in zip(curves, panels, strict=True):
        axes.fill_between(CURVE_HOURS, curve.density, color=_COLOURS[2], alpha=0.25, linewidth=0)
        axes.plot(CURVE_HOURS, curve.density, color=_COLOURS[2], linewidth=1.4)
        axes.set(
            xlim=(0, 24), xticks=range(0, 25, 6), xlabel=f"hour ({curve.events:,} events)", ylabel="share per hour"
        )
        axes.set_ylim(0, 1.1 * max(max(each.density) for each in curves))
    return _svg(figure)


def _commonest(runs: Mapping[str, Figures], most: int) -> list[str]:
    boxes = {name: each.boxes for run in runs.values() for name, each in run.classes.items() if each.boxes}
    return sorted(boxes, key=lambda name: -boxes[name])[:most]


def _figure(height: float, rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _small_multiples(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    columns = 3 if len(titles) in (1, 2, 3, 5, 6, 9) else 4
    rows = -(-len(titles) // columns)
    figure, panels = _figure(0.3 + 2.1 * rows, rows, columns)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(_short(title), size=10)
        axes.grid()
    for axes in panels[len(titles) :]:
        axes.set_visible(False)
    return figure, panels[: len(titles)]


def _offsets(runs: int) -> np.ndarray:
    return (np.arange(runs) - (runs - 1) / 2) * 0.7 / runs


def _rows(axes: Axes, names: Sequence[str], measure: str) -> None:
    axes.set_yticks(range(len(names)), list(map(_short, names)))
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=measure)
    axes.grid(axis="x")


def _short(name: str) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)  # XML has no control codes.
    return name if len(name) <= LABEL_CHARACTERS else f"{name[: LABEL_CHARACTERS - 1]}…"


def _svg(figure: Figure, legend: Axes | None = None) -> bytes:
    if legend:
        figure.legend(*legend.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(file := BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return file.getvalue()
