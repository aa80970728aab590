"""The command that opens the App."""

from typing import Annotated

import typer

import wildfo
from wildfo.cli.output import working

commands = typer.Typer()


@commands.command()
def app(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The dataset to show.")] = None,
    view: Annotated[str | None, typer.Option(help="One of its saved views.")] = None,
    workspace: Annotated[str | None, typer.Option(help="Survey, Compare, Curate or one of your own.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: the first free one from 5151.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the web browser.")] = True,
) -> None:
    """Open the App. It serves on 127.0.0.1 and runs the jobs that are scheduled in it, until Ctrl+C."""
    serve(name, view=view, workspace=workspace, port=port, browser=browser)


def serve(
    name: str | None,
    *,
    view: str | None = None,
    workspace: str | None = None,
    port: int | None = None,
    browser: bool = True,
) -> None:
    """Start the App under a progress bar, then serve without one."""
    with working():
        running = wildfo.launch_app(name, view=view, workspace=workspace, port=port, browser=browser, wait=False)
    running.wait()
