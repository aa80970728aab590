"""evaluate, evaluations, diagnose, compare and report."""

from pathlib import Path
from typing import Annotated

import typer

import wildfo
from wildfo.cli import output
from wildfo.cli.output import Json, Name, Runs, Tag
from wildfo.errors import WildfoError

commands = typer.Typer()

Conf = Annotated[float | None, typer.Option(help="The confidence from which a box counts. Default: each run's own.")]
AnyAnimal = Annotated[bool, typer.Option("--any-animal", help="Fold species into animal, person and vehicle.")]
Raw = Annotated[bool, typer.Option("--raw", help="Score the boxes without suppression, smoothing or ranges.")]
WithRaw = Annotated[bool, typer.Option("--with-raw", help="Also show each run without its survey flags.")]
Recall = Annotated[float, typer.Option(help="The target recall for thresholds and for review saved.")]
Precision = Annotated[float, typer.Option(help="The target precision for thresholds.")]
By = Annotated[str | None, typer.Option(help="Resample by site, sequence or image. Default: the widest that suits.")]


@commands.command()
def evaluate(
    name: Name,
    runs: Runs = None,
    tag: Tag = None,
    conf: Conf = None,
    any_animal: AnyAnimal = False,
    raw: Raw = False,
    as_json: Json = False,
) -> None:
    """Score runs per class against the ground truth."""
    output.report(lambda: wildfo.evaluate(name, runs, tag=tag, conf=conf, any_animal=any_animal, raw=raw), as_json)


@commands.command()
def evaluations(
    name: Name,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="First bring those that are not current up to date.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List stored evaluations and whether each is current."""
    if refresh:
        with output.working():
            failures = []
            for each in wildfo.list_evaluations(name).evaluations:
                try:
                    if each.state != "current":
                        wildfo.refresh_evaluation(name, each.key)
                except WildfoError as error:
                    failures.append(f"{each.key} could not be refreshed: {error}")
            if failures:
                raise WildfoError(" ".join([*failures, "Any others are current."]))
    output.report(lambda: wildfo.list_evaluations(name), as_json)


@commands.command()
def diagnose(
    name: Name,
    runs: Runs = None,
    tag: Tag = None,
    conf: Conf = None,
    any_animal: AnyAnimal = False,
    raw: Raw = False,
    recall: Recall = 0.95,
    precision: Precision = 0.9,
    as_json: Json = False,
) -> None:
    """Show where and why runs fail, and suggest thresholds."""
    output.report(
        lambda: wildfo.diagnose(
            name, runs, tag=tag, conf=conf, any_animal=any_animal, raw=raw, recall=recall, precision=precision
        ),
        as_json,
    )


@commands.command()
def compare(
    name: Name,
    runs: Runs = None,
    tag: Tag = None,
    conf: Conf = None,
    any_animal: AnyAnimal = False,
    with_raw: WithRaw = False,
    by: By = None,
    resamples: Annotated[int, typer.Option(help="How many times to resample.")] = 1000,
    as_json: Json = False,
) -> None:
    """Tell real differences between runs from noise."""
    output.report(
        lambda: wildfo.compare(
            name, runs, tag=tag, conf=conf, any_animal=any_animal, with_raw=with_raw, by=by, resamples=resamples
        ),
        as_json,
    )


@commands.command()
def report(
    name: Name,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The HTML file to write.")] = Path("report.html"),
    runs: Runs = None,
    tag: Tag = None,
    conf: Conf = None,
    any_animal: AnyAnimal = False,
    with_raw: WithRaw = False,
    by: By = None,
    recall: Recall = 0.95,
    precision: Precision = 0.9,
    pictures: Annotated[bool, typer.Option(help="Show example errors, from images without people.")] = True,
    sharp: Annotated[bool, typer.Option("--sharp", help="Blur no example: you know that they show nobody.")] = False,
    as_json: Json = False,
) -> None:
    """Write scores, errors and survey plots as one HTML file."""
    output.report(
        lambda: wildfo.report(
            name,
            out,
            runs,
            tag=tag,
            conf=conf,
            any_animal=any_animal,
            with_raw=with_raw,
            by=by,
            recall=recall,
            precision=precision,
            pictures=pictures,
            sharp=sharp,
        ),
        as_json,
    )
