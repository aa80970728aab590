"""Getting images in, and keeping their deployments right."""

from pathlib import Path
from typing import Annotated

import typer

import wildfo
from wildfo.cli.output import Json, Name, report

commands = typer.Typer()

Deployment = Annotated[str, typer.Argument(metavar="DEPLOYMENT", help="As `wildfo deployments` lists it.")]


def _pairs(values: list[str] | None, separator: str, form: str) -> list[tuple[str, str]]:
    parts = [value.partition(separator) for value in values or ()]
    if not all(all(each) for each in parts):
        raise typer.BadParameter(f"Write it as {form}.")
    return [(left.strip(), right.strip()) for left, _, right in parts]


@commands.command("import")
def import_(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A folder, an annotation file, an archive or a recipe's name.")
    ],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Made if need be. Default: the source's name.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(help="Such as yolo, coco, csv or folder. Default: recognised from the source.")
    ] = None,
    media_root: Annotated[
        Path | None, typer.Option(help="The folder that the source's image paths start from.")
    ] = None,
    layout: Annotated[str | None, typer.Option(help="What the levels of folders are, as in site/species.")] = None,
    as_run: Annotated[str | None, typer.Option("--as", metavar="RUN", help="Store the boxes as a run.")] = None,
    site: Annotated[str | None, typer.Option(help="The site of every image, as for a card.")] = None,
    deployment: Annotated[str | None, typer.Option(help="The deployment of every image.")] = None,
    frames: Annotated[
        str, typer.Option(help="How clips' frames are chosen: motion, posture, rate or none.")
    ] = "motion",
    frame_rate: Annotated[float, typer.Option(help="Frames a second, with --frames rate.")] = 3.0,
    column: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=HEADER", help="A table's column for a role, as in species=Art.")
    ] = None,
    day_first: Annotated[bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")] = None,
    orientation: Annotated[
        str | None, typer.Option(help="Whether boxes were drawn on images as displayed or on their stored pixels.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of tables.")] = "utf-8-sig",
    as_json: Json = False,
) -> None:
    """Add images, clips, labels or another tool's results."""
    columns = dict(_pairs(column, "=", "--column ROLE=HEADER"))
    report(
        lambda: wildfo.import_source(
            source,
            dataset,
            format=format,
            media_root=media_root,
            layout=layout,
            as_run=as_run,
            site=site,
            deployment=deployment,
            frames=frames,
            frame_rate=frame_rate,
            columns=columns,
            day_first=day_first,
            orientation=orientation,
            encoding=encoding,
        ),
        as_json,
    )


@commands.command()
def deployments(name: Name, as_json: Json = False) -> None:
    """List the cameras' places, dates and clocks."""
    report(lambda: wildfo.list_deployments(name), as_json)


@commands.command()
def edit_deployment(
    name: Name,
    deployment: Deployment,
    site: Annotated[str | None, typer.Option(help="The place's name.")] = None,
    latitude: Annotated[float | None, typer.Option(help="In decimal degrees.")] = None,
    longitude: Annotated[float | None, typer.Option(help="In decimal degrees.")] = None,
    start: Annotated[str | None, typer.Option(help="Year first, as in 2024-03-01 or '2024-03-01 14:30'.")] = None,
    end: Annotated[str | None, typer.Option(help="A date alone means that day's end.")] = None,
    utc_offset: Annotated[str | None, typer.Option(help="Of the camera's clock, as in +02:00.")] = None,
    outage: Annotated[
        list[str] | None, typer.Option(metavar="FROM..TO", help="When the camera did not work. Give every outage.")
    ] = None,
    no_outages: Annotated[bool, typer.Option("--no-outages", help="Remove the outages.")] = False,
    as_json: Json = False,
) -> None:
    """Set a deployment's place, dates, outages or UTC offset."""
    outages = _pairs(outage, "..", "--outage 2024-03-01..2024-03-09") if outage or no_outages else None
    report(
        lambda: wildfo.edit_deployment(
            name,
            deployment,
            site=site,
            latitude=latitude,
            longitude=longitude,
            start=start,
            end=end,
            utc_offset=utc_offset,
            outages=outages,
        ),
        as_json,
    )


@commands.command()
def clock(
    name: Name,
    deployment: Deployment,
    shift: Annotated[str | None, typer.Option(help="What to add to the camera's clock: +1h, '-2d 30m'.")] = None,
    first_photo: Annotated[str | None, typer.Option(help="The first photo's real time: '2024-03-01 14:30'.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the camera's own times.")] = False,
    as_json: Json = False,
) -> None:
    """Correct a deployment's clock, reversibly."""
    report(lambda: wildfo.correct_clock(name, deployment, shift=shift, first_photo=first_photo, undo=undo), as_json)


@commands.command()
def relocate(
    name: Name,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The imported folder, or its drive, at its new place.")
    ],
    old: Annotated[str | None, typer.Option("--from", metavar="PATH", help="The path that FOLDER had before.")] = None,
    as_json: Json = False,
) -> None:
    """Point a dataset at media that has moved."""
    report(lambda: wildfo.relocate(name, folder, old_root=old), as_json)
