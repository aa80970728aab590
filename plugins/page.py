"""Pages as plain data, which app.js draws. It puts every string in as text, so users' words never become markup."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fiftyone.operators import types

from wildfo.display import Result, Table, cell_text, jsonable
from wildfo.store import appearance
from wildfo.workflows.launch import PLUGIN

Block = dict[str, Any]
Action = dict[str, Any]
"""What a click does."""

ACT = f"{PLUGIN}/act"
"""The operator in app.js that carries out an action without a click."""

MAX_ROWS = 300


def show(**which: object) -> Action:
    """Filter the grid, through the panel's `images`."""
    return {"show": which}


def prompt(operator: str, **params: object) -> Action:
    """Open an operator's form."""
    return {"prompt": f"{PLUGIN}/{operator}", "params": params}


def execute(operator: str, **params: object) -> Action:
    """Run an operator that has no form."""
    return {"execute": f"{PLUGIN}/{operator}", "params": params}


def event(method: str, **params: object) -> Action:
    """Call a method of the panel."""
    return {"event": method, "params": params}


def train_on(export: str | Path) -> Action:
    return prompt("train", source="export", data={"absolute_path": str(Path(export, "data.yaml"))})


def workspace(name: str) -> Action:
    """Put one of wildfo's panels beside the grid."""
    return {"spaces": appearance.workspace(f"wildfo_{name.lower()}").to_dict()}


def button(label: str, on: Action, *, primary: bool = False) -> Block:
    return {"type": "button", "label": label, "on": on, "primary": primary}


def row(*blocks: Block | None) -> Block:
    return {"type": "row", "blocks": list(filter(None, blocks))}


def text(words: str) -> Block:
    return {"type": "text", "text": words}


def hint(words: str) -> Block:
    return {"type": "text", "text": words, "muted": True}


def notice(words: str, *buttons: Block, tone: str = "info") -> Block:
    """`tone` is info, warning or error."""
    return {"type": "notice", "text": words, "tone": tone, "blocks": buttons}


def section(title: str, *blocks: Block | None, about: str | None = None, folded: bool = False) -> Block:
    return {"type": "section", "title": title, "about": about, "folded": folded, "blocks": list(filter(None, blocks))}


def columns(*sections: Block | None) -> Block:
    """Side by side where there is room."""
    return {"type": "columns", "blocks": list(filter(None, sections))}


def choice(name: str, label: str, options: Iterable[str], value: object) -> Block | None:
    """A control for one of the panel's settings. With one option there is nothing to choose."""
    listed = list(options)
    return {"type": "choice", "name": name, "label": label, "options": listed, "value": value} if listed[1:] else None


def slider(name: str, label: str, value: float) -> Block:
    return {"type": "slider", "name": name, "label": label, "value": value}


def meter(label: str, done: int, total: int | None) -> Block:
    return {"type": "meter", "label": label, "done": done, "total": total}


def cell(shown: object, on: Action | None = None, **more: object) -> Block:
    """A number or name that can be clicked. `title` says what the click shows; `note` and `colour` adorn it."""
    return {"text": cell_text(shown), "on": on, **more}


def tiles(cells: Iterable[Block]) -> Block:
    """Large numbers, each over its `label`."""
    return {"type": "tiles", "cells": list(cells)}


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Block:
    """Each value is plain, or a `cell`."""
    shown = rows[:MAX_ROWS]
    return {
        "type": "table",
        "columns": header,
        "numeric": [
            any(isinstance(each[at], int | float) or (at and isinstance(each[at], dict)) for each in shown)
            for at in range(len(header))
        ],
        "rows": [[value if isinstance(value, dict) else cell(value) for value in each] for each in shown],
        "more": len(rows) - len(shown),
    }


def bars(series: dict[str, str], rows: Iterable[tuple[Block, Sequence[Block]]], **options: object) -> Block:
    """For each row its name and one `cell` per series, with a `value` and perhaps an `interval`.

    Args:
        series: colours by name.
        options: `stacked`, and the `max` of the scale.
    """
    listed = [{"name": name, "cells": cells} for name, cells in rows]
    return {"type": "bars", "series": list(series.items()), "rows": listed, **options}


def matrix(across: Sequence[Block], down: Sequence[Block], counts: Sequence[Sequence[int]], **options: object) -> Block:
    """A heat map. A cell shows what its row's and its column's `show` do together.

    Args:
        options: `shares` shades and labels a cell by its share of the row, `diagonal` sets that apart, `per_row`
            shades by the row's largest count, and `unit` names what is counted.
    """
    return {"type": "matrix", "across": across, "down": down, "counts": counts, **options}


def plot(x: str, y: str, series: Iterable[Block], **options: object) -> Block:
    """Series of `name`, `colour`, `line` and `points`: cells with `x`, `y` and perhaps a `size` from 0 to 1.

    Args:
        options: `x_range` and `y_range`, or `aspect`: the length of a unit of x in units of y.
    """
    return {"type": "plot", "x": x, "y": y, "series": list(series), **options}


def titled(source: Table) -> Block:
    return section(source.title, table(source.columns, source.rows))


def of_result(result: Result, reword: Callable[[str], str]) -> list[Block]:
    def reworded(source: Table) -> Table:
        rows = [[reword(value) if isinstance(value, str) else value for value in each] for each in source.rows]
        return replace(source, rows=rows)

    return [text(reword(block)) if isinstance(block, str) else titled(reworded(block)) for block in result.display()]


def view(blocks: Iterable[Block | None], component: str = "WildfoPage", **settings: object) -> types.Property:
    """The blocks as the output of an operator or a panel."""
    content = jsonable({"blocks": list(filter(None, blocks)), **settings})
    return types.Property(types.Object(), view=types.View(component=component, composite_view=True, page=content))
