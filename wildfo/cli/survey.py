"""From detections to survey results."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import wildfo
from wildfo.cli.output import Json, Name, Tag, report

commands = typer.Typer()

Fields = Annotated[
    list[str] | None,
    typer.Option("--run", metavar="RUN", help="A run, or ground_truth. Repeat it; default: every run."),
]
Undo = Annotated[bool, typer.Option("--undo", help="Take this step back.")]
Run = Annotated[
    str | None,
    typer.Option(help="The run for unlabelled images; default: the fullest, then newest. ground_truth: labels only."),
]
Interval = Annotated[
    float | None, typer.Option(metavar="MINUTES", help="What makes a record independent; default: 30.")
]
Since = Annotated[str, typer.Option(help="Measure the interval since the last-record or the last-independent-record.")]
Conf = Annotated[float | None, typer.Option(help="The confidence threshold; default: the run's own.")]
Labels = Annotated[bool, typer.Option(help="Let labels win over the run.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Of the season.")]


def _given(**options: object) -> dict:
    """Options left out keep the workflow's defaults, whose modules are too slow to import for --help."""
    return {name: value for name, value in options.items() if value is not None}


@commands.command()
def repeats(
    name: Name,
    run: Fields = None,
    min_sequences: Annotated[int | None, typer.Option(help="Sequences in which a spot must fire; default: 15.")] = None,
    min_iou: Annotated[float | None, typer.Option(help="How closely its boxes agree; default: 0.85.")] = None,
    conf: Annotated[float | None, typer.Option(help="Weaker boxes do not count; default: 0.1.")] = None,
    max_area: Annotated[
        float | None, typer.Option(help="Nor do those over this share of the frame; default: 0.2.")
    ] = None,
    sheet: Annotated[Path | None, typer.Option(help="Write a JPEG with pictures of each group.")] = None,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """Find rocks and branches that fire again and again. Changes no box."""
    options = _given(min_sequences=min_sequences, min_iou=min_iou, conf=conf, max_area=max_area)
    report(lambda: wildfo.find_repeats(name, run=run, sheet=sheet, tag=tag, **options), as_json)


@commands.command()
def suppress(
    name: Name,
    groups: Annotated[list[str], typer.Argument(metavar="GROUP", help="Ids from `wildfo repeats`.")],
    spare_tag: Annotated[str | None, typer.Option(help="Images with this tag keep their boxes.")] = None,
    as_json: Json = False,
) -> None:
    """Confirm groups of repeat detections as false triggers."""
    report(lambda: wildfo.suppress_repeats(name, groups=groups, spare_tag=spare_tag), as_json)


@commands.command()
def restore(
    name: Name,
    groups: Annotated[list[str] | None, typer.Argument(metavar="GROUP", help="Default: all.")] = None,
    run: Fields = None,
    as_json: Json = False,
) -> None:
    """Bring suppressed groups of repeat detections back."""
    report(lambda: wildfo.restore_repeats(name, groups=groups or None, run=run), as_json)


@commands.command()
def zones(
    name: Name,
    deployment: Annotated[str | None, typer.Option(help="Only this deployment.")] = None,
    zone: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CORNERS", help="As shares of the frame: '0,0 0.4,0 0.4,0.3'. Repeat it. Replaces old zones."
        ),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the deployment's zones.")] = False,
    run: Fields = None,
    undo: Undo = False,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """Suppress the boxes in parts of a deployment's frame."""
    drawn = zone or ([] if clear else None)
    report(lambda: wildfo.ignore_zones(name, deployment=deployment, zones=drawn, run=run, undo=undo, tag=tag), as_json)


@commands.command()
def smooth(name: Name, run: Fields = None, undo: Undo = False, tag: Tag = None, as_json: Json = False) -> None:
    """Give an odd frame the species of its sequence."""
    report(lambda: wildfo.smooth(name, run=run, undo=undo, tag=tag), as_json)


@commands.command()
def ranges(
    name: Name,
    geojson: Annotated[
        Path | None, typer.Argument(metavar="GEOJSON", help="A GeoJSON file, or a folder of them.")
    ] = None,
    run: Fields = None,
    margin_km: Annotated[
        float | None, typer.Option(help="This close to a range counts as inside; default: 50.")
    ] = None,
    weight: Annotated[float, typer.Option(help="Multiply the confidence by this; 0 suppresses the box.")] = 0.0,
    alias: Annotated[
        list[str] | None, typer.Option("--name", metavar="LABEL=NAME", help="The ranges' name for a label. Repeat it.")
    ] = None,
    undo: Undo = False,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """Suppress or down-weight species outside their range."""
    if any("=" not in each for each in alias or ()):
        raise typer.BadParameter("Write it as LABEL=NAME, such as 'fox=Vulpes vulpes'.", param_hint="--name")
    options = _given(margin_km=margin_km, names=dict(each.split("=", 1) for each in alias or ()))
    report(lambda: wildfo.apply_ranges(name, geojson, run=run, weight=weight, undo=undo, tag=tag, **options), as_json)


@commands.command()
def events(
    name: Name,
    interval: Interval = None,
    since: Since = "last-record",
    run: Run = None,
    conf: Conf = None,
    labels: Labels = True,
    out: Annotated[Path | None, typer.Option(help="Write them to this new CSV file.")] = None,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """List independent events per site and species."""
    options = _given(interval=interval, since=since, run=run, conf=conf, labels=labels, out=out, tag=tag)
    report(lambda: wildfo.events(name, **options), as_json)


@commands.command()
def tables(
    name: Name,
    out: Annotated[Path | None, typer.Argument(metavar="OUT", help="A new folder for the CSV files.")] = None,
    interval: Interval = None,
    since: Since = "last-record",
    run: Run = None,
    conf: Conf = None,
    labels: Labels = True,
    occasion_days: Annotated[int, typer.Option(help="Days in each column of a detection history.")] = 1,
    first_day: Day = None,
    last_day: Day = None,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """Tabulate effort, rates, activity and detection histories."""
    options = _given(interval=interval, since=since, run=run, conf=conf, labels=labels, out=out, tag=tag)
    season = _given(occasion_days=occasion_days, first_day=first_day, last_day=last_day)
    report(lambda: wildfo.survey_tables(name, **options, **season), as_json)
