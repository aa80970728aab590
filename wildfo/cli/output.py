"""What every command shares: common arguments, a progress bar, and how results and errors are printed."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from wildfo import progress
from wildfo.errors import UsageError
from wildfo.workflows.failures import explain

if TYPE_CHECKING:
    from wildfo.display import Result

R = TypeVar("R", bound="Result")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The dataset.")]
Tag = Annotated[str | None, typer.Option(help="Only the images with this tag.")]
Runs = Annotated[
    list[str] | None, typer.Option("--run", metavar="RUN", help="A run or Detections field. Repeat it; default: all.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model", metavar="[RUN=]MODEL", help="A name, a checkpoint or hf:owner/name. Repeat it; default: sorrel."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


def report(step: Callable[[], R], as_json: bool = False) -> R:
    """Run a step, as in `report(lambda: wildfo.evaluate(name), as_json)`, and print its result."""
    with working():
        result = step()
    if as_json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        _show(result)
    return result


@contextmanager
def working() -> Iterator[None]:
    """Show progress, keep the libraries' chatter off standard output, and end on a plain message if the work fails."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())

    def draw(stage: str, done: int, total: int | None) -> None:
        if not bar.tasks or bar.tasks[0].description != stage:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(stage, total=total, completed=done)
        bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        with redirect_stdout(sys.stderr), bar, progress.listening(draw):
            yield
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None


def _show(result: "Result") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # A pipe has no width to fit, and cutting cells there would lose figures.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 240)
    blocks = result.display()
    for before, block in zip([None, *blocks], blocks, strict=False):
        if before is not None and not (isinstance(before, str) and isinstance(block, str)):
            console.print()
        if isinstance(block, str):
            console.print(Text(block), soft_wrap=True)
            continue
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for index, name in enumerate(block.columns):
            numeric = any(isinstance(row[index], int | float) for row in block.rows)
            table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
        for row in block.cells():
            table.add_row(*map(Text, row))
        console.print(Text(block.title, style="bold"), table)
