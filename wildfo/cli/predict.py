"""Commands that make and manage runs."""

from typing import Annotated

import typer

import wildfo
from wildfo.cli.output import Json, Models, Name, Tag, report

commands = typer.Typer()

Run = Annotated[str, typer.Argument(metavar="RUN", help="As `wildfo runs` lists it.")]


@commands.command()
def predict(
    name: Name,
    model: Models = None,
    tag: Tag = None,
    imgsz: Annotated[int | None, typer.Option(help="Long side of the input; default: as trained.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The confidence from which a box counts; default: 0.25.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, mps, or GPUs such as cuda:0,cuda:2.")] = "auto",
    precision: Annotated[str, typer.Option(help="auto, fp32, or int8 calibrated on these images.")] = "auto",
    skip_unchanged: Annotated[
        bool, typer.Option("--skip-unchanged", help="Reuse boxes within a sequence. Faster; can lose detections.")
    ] = False,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    as_json: Json = False,
) -> None:
    """Run detectors and store their boxes. Repeat it to resume."""
    report(
        lambda: wildfo.predict(
            name,
            model,
            tag=tag,
            imgsz=imgsz,
            threshold=threshold,
            device=device,
            precision=precision,
            skip_unchanged=skip_unchanged,
            ray=ray,
        ),
        as_json,
    )


@commands.command()
def runs(name: Name, as_json: Json = False) -> None:
    """List a dataset's runs."""
    report(lambda: wildfo.list_runs(name), as_json)


@commands.command()
def rename_run(
    name: Name,
    run: Run,
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    as_json: Json = False,
) -> None:
    """Rename a run, with all that belongs to it."""
    report(lambda: wildfo.rename_run(name, run, new), as_json)


@commands.command()
def delete_run(
    name: Name,
    run: Run,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Delete a run's boxes and evaluations. Labels accepted from it stay."""
    if not yes:
        typer.confirm(f"Delete the run {run} of {name}?", abort=True, err=True)
    report(lambda: wildfo.delete_run(name, run), as_json)
