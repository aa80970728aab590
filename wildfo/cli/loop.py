"""Commands for the loop as a whole."""

from typing import Annotated

import typer

import wildfo
from wildfo.cli.app import serve
from wildfo.cli.output import Json, Models, report

commands = typer.Typer()

NoApp = Annotated[bool, typer.Option("--no-app", help="Do not open the App afterwards.")]


@commands.command()
def demo(no_app: NoApp = False, as_json: Json = False) -> None:
    """Run the loop on a synthetic survey and open the App."""
    result = report(lambda: wildfo.run_demo(), as_json)
    if not no_app and not as_json:
        serve(result.dataset, view=result.view)


@commands.command()
def run(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder, annotation file, archive or recipe.")],
    dataset: Annotated[str | None, typer.Option(help="Default: named after the source.")] = None,
    model: Models = None,
    layout: Annotated[str | None, typer.Option(help="What the folders stand for, such as site/species.")] = None,
    no_app: NoApp = False,
    as_json: Json = False,
) -> None:
    """Import, predict, evaluate, mine and open the App."""
    result = report(lambda: wildfo.run(source, dataset, model, layout=layout), as_json)
    if not no_app and not as_json:
        serve(result.dataset, view=result.view)


@commands.command()
def info(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The dataset.")] = None, as_json: Json = False
) -> None:
    """List the datasets, or count what one holds."""
    report(lambda: wildfo.info(name), as_json)


@commands.command()
def doctor(as_json: Json = False) -> None:
    """Check the database, plugin, back ends and GPU."""
    if not report(lambda: wildfo.doctor(), as_json).ok:
        raise typer.Exit(1)
