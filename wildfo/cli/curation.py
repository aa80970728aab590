"""Commands that choose what to label and train on, and write it out."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import wildfo
from wildfo.cli.output import Json, Name, Runs, Tag, report

commands = typer.Typer()

Near = Annotated[bool, Option(help="Look for resized and re-saved copies as well as identical files.")]
Seed = Annotated[int, Option(min=0, help="Another seed gives another draw.")]


@commands.command()
def mine(
    name: Name,
    runs: Runs = None,
    purpose: Annotated[
        str | None,
        Option(
            "--for", metavar="errors|labels|unlabelled", help="Default: errors if there are boxes, else unlabelled."
        ),
    ] = None,
    tag: Tag = None,
    budget: Annotated[int, Option(help="The most images to pick.")] = 200,
    save_as: Annotated[str, Option(metavar="TAG", help="The tag and saved view for the picks.")] = "hard",
    conf: Annotated[float | None, Option(help="A confidence threshold in place of each run's own.")] = None,
    any_animal: Annotated[bool, Option("--any-animal", help="Fold species into animal, person and vehicle.")] = False,
    diverse: Annotated[bool, Option(help="Spread over sequences, sites and species; drop near duplicates.")] = True,
    per_sequence: Annotated[int, Option(help="The most frames from one sequence.")] = 1,
    negatives: Annotated[float, Option(help="The budget's share for false alarms on blanks and repeats.")] = 0.1,
    embeddings: Annotated[bool, Option("--embeddings", help="Judge near duplicates with DINOv2.")] = False,
    as_json: Json = False,
) -> None:
    """Pick the images most worth labelling or training on."""
    report(
        lambda: wildfo.mine(
            name,
            runs,
            purpose=purpose,
            tag=tag,
            budget=budget,
            save_as=save_as,
            conf=conf,
            any_animal=any_animal,
            diverse=diverse,
            per_sequence=per_sequence,
            negatives=negatives,
            embeddings=embeddings,
        ),
        as_json,
    )


@commands.command()
def propose(
    name: Name,
    run: Annotated[str | None, Option(help="The detector. Default: the only run.")] = None,
    tag: Tag = None,
    conf: Annotated[float | None, Option(help="Propose boxes from this confidence. Default: the run's.")] = None,
    redo: Annotated[bool, Option("--redo", help="Replace earlier proposals, with any edits to them.")] = False,
    as_json: Json = False,
) -> None:
    """Propose boxes for images that have only species labels."""
    report(lambda: wildfo.propose(name, run, tag=tag, conf=conf, redo=redo), as_json)


@commands.command()
def accept(
    name: Name,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="SAMPLE_ID", help="A sample whose proposal you checked. Repeat it.")
    ] = None,
    above: Annotated[float | None, Option(help="Accept in bulk where every box reaches this confidence.")] = None,
    label: Annotated[str | None, Option(help="With --id: the species of boxes that still say animal.")] = None,
    tag: Tag = None,
    as_json: Json = False,
) -> None:
    """Accept proposed boxes as ground truth."""
    report(lambda: wildfo.accept_proposals(name, ids or None, tag=tag, above=above, label=label), as_json)


@commands.command()
def split(
    name: Name,
    ratio: Annotated[str, Option(help="train:val:test, or train:val.")] = "8:1:1",
    by: Annotated[str | None, Option(metavar="site|sequence", help="Default: sites, if there are enough.")] = None,
    tag: Tag = None,
    reset: Annotated[bool, Option("--reset", help="Forget the present split and start afresh.")] = False,
    near_duplicates: Near = True,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Tag images train, val or test. Sites, sequences and duplicates stay whole."""
    report(
        lambda: wildfo.split(
            name, tag=tag, ratio=ratio, by=by, reset=reset, near_duplicates=near_duplicates, seed=seed
        ),
        as_json,
    )


@commands.command()
def audit(
    name: Name,
    tag: Tag = None,
    save_as: Annotated[str | None, Option(metavar="TAG", help="A tag and saved view for what is shared.")] = None,
    near_duplicates: Near = True,
    as_json: Json = False,
) -> None:
    """Find what leaks between splits. That is duplicates, sequences and sites."""
    report(lambda: wildfo.audit(name, tag=tag, near_duplicates=near_duplicates, save_as=save_as), as_json)


@commands.command()
def export(
    name: Name,
    out: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A folder that is absent or empty. For csv and megadetector, also a new file."
        ),
    ],
    format: Annotated[str, Option(help="yolo, coco, voc, megadetector, camtrap-dp or csv.")] = "yolo",
    tag: Annotated[str | None, Option(help="Only the images with this tag. For YOLO, they fill train.")] = None,
    media: Annotated[str | None, Option(metavar="copy|link|none", help="How images get into the export.")] = None,
    blur_people: Annotated[bool, Option("--blur-people", help="Blur people in the copies.")] = False,
    strip_gps: Annotated[bool, Option("--strip-gps", help="Remove coordinates from the copies' EXIF.")] = False,
    replay: Annotated[float, Option(help="YOLO: earlier training images per selected one; inf for all.")] = 0.0,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="YOLO: rename or merge. Repeat it.")] = None,
    any_animal: Annotated[bool, Option("--any-animal", help="YOLO: only animal, person and vehicle.")] = False,
    near_duplicates: Near = True,
    seed: Seed = 0,
    runs: Annotated[
        list[str] | None, Option("--run", metavar="RUN", help="Other formats: a run to write. Repeat it.")
    ] = None,
    conf: Annotated[float | None, Option(help="Write a run's boxes from this confidence up.")] = None,
    precision: Annotated[float | None, Option(help="Degrees to round coordinates to; 0 keeps them exact.")] = None,
    utc_offset: Annotated[str | None, Option(help="Camtrap DP: such as +02:00, where none is recorded.")] = None,
    title: Annotated[str | None, Option(help="Camtrap DP: the project's title.")] = None,
    contributor: Annotated[
        list[str] | None, Option(metavar="NAME", help="Camtrap DP: 'Name' or 'Name <email>'. Repeat it.")
    ] = None,
    sampling_design: Annotated[str | None, Option(help="Camtrap DP: such as targeted or simpleRandom.")] = None,
    license: Annotated[str | None, Option(help="Camtrap DP: such as CC-BY-4.0.")] = None,
    as_json: Json = False,
) -> None:
    """Write a YOLO training set, or another format."""
    if malformed := [pair for pair in rename or () if "=" not in pair]:
        raise typer.BadParameter(f"{malformed[0]!r} is not OLD=NEW.", param_hint="--rename")
    report(
        lambda: wildfo.export(
            name,
            out,
            format=format,
            tag=tag,
            media=media,
            blur_people=blur_people,
            strip_gps=strip_gps,
            replay=replay,
            rename=dict(pair.split("=", 1) for pair in rename or ()),
            any_animal=any_animal,
            near_duplicates=near_duplicates,
            seed=seed,
            runs=runs,
            conf=conf,
            precision=precision,
            utc_offset=utc_offset,
            title=title,
            contributors=tuple(contributor or ()),
            sampling_design=sampling_design,
            license=license,
        ),
        as_json,
    )


@commands.command()
def rounds(name: Name, as_json: Json = False) -> None:
    """List the training exports, and what their models gained."""
    report(lambda: wildfo.list_rounds(name), as_json)
