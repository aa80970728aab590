"""The `wildfo` command."""

import atexit
import gc

import typer

from wildfo.cli import app as serving
from wildfo.cli import curation, evaluation, importing, loop, models, predict, survey

app = typer.Typer(
    help="Camera-trap detection in FiftyOne: import, predict, evaluate, mine, review, export and train.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for area in (loop, serving, importing, predict, evaluation, curation, models, survey):
    app.add_typer(area.commands)


def main() -> None:
    atexit.register(gc.freeze)  # Python would end with a search of all FiftyOne's objects for cycles: half a second.
    app(prog_name="wildfo")
