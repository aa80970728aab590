"""Commands that list, train, prune, explain and deploy detectors."""

from pathlib import Path
from typing import Annotated

import typer

import wildfo
from wildfo.cli.output import Json, Name, Runs, Tag, report

commands = typer.Typer()

_DATA_HELP = "A data.yaml, a YOLO folder, or a dataset's name."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
Start = Annotated[str | None, typer.Option(help="A checkpoint or model name to start from. Default: from scratch.")]
Recipe = Annotated[
    str | None, typer.Option(help="standard, quick, wildasm or aps. Default: quick on a CPU, standard on a GPU.")
]
Epochs = Annotated[int | None, typer.Option(help="Default: the recipe's.")]
Imgsz = Annotated[int | None, typer.Option(help="The long side in pixels. Default: that of the weights, else 640.")]
Batch = Annotated[int | None, typer.Option(help="Images per batch. Default: the recipe's.")]
Augment = Annotated[bool | None, typer.Option(help="Fog, blur, occlusion and the APS paper's other augmentations.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Of the fresh weights and the augmentation.")]
Device = Annotated[str | None, typer.Option(help="cpu, mps, or GPUs such as 0 or 0,1. Default: a GPU if there is one.")]
Out = Annotated[Path | None, typer.Option(help="The run's folder. Default: a new one under runs/.")]
Variants = Annotated[
    list[str] | None, typer.Option("--variant", metavar="VARIANT", help="Only this variant. Repeat it for more.")
]


@commands.command()
def models(
    variants: Variants = None,
    classes: Annotated[int, typer.Option(help="How many classes the head predicts.")] = 10,
    latency: Annotated[bool, typer.Option("--latency", help="Also time each variant on this CPU.")] = False,
    as_json: Json = False,
) -> None:
    """List the variants with their parameters, GFLOPs and size."""
    report(lambda: wildfo.list_models(variants, classes=classes, latency=latency), as_json)


@commands.command()
def train(
    data: Annotated[str | None, typer.Argument(metavar="DATA", help=_DATA_HELP)] = None,
    variant: Annotated[
        str | None, typer.Option(help="See `wildfo models`. Default: that of --weights, else wildasm.")
    ] = None,
    weights: Start = None,
    recipe: Recipe = None,
    epochs: Epochs = None,
    imgsz: Imgsz = None,
    batch: Batch = None,
    learning_rate: Annotated[float | None, typer.Option(help="At the start. Default: the recipe's.")] = None,
    patience: Annotated[
        int | None, typer.Option(help="Stop after so many epochs without a better score. 0 keeps the last epoch.")
    ] = None,
    freeze: Annotated[int | None, typer.Option(help="Keep so many first layers as --weights has them.")] = None,
    field_augment: Augment = None,
    residual_attention: Annotated[
        bool | None, typer.Option(help="A shortcut around MHSA. Default: only when it is added to trained weights.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    tag: Tag = None,
    out: Out = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run in --out, or the latest, with its own data and settings.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train a detector. The same command again continues an interrupted run."""
    report(
        lambda: wildfo.train(
            data,
            variant=variant,
            weights=weights,
            recipe=recipe,
            epochs=epochs,
            imgsz=imgsz,
            batch=batch,
            learning_rate=learning_rate,
            patience=patience,
            freeze=freeze,
            field_augment=field_augment,
            residual_attention=residual_attention,
            seed=seed,
            device=device,
            tag=tag,
            out=out,
            resume=resume,
        ),
        as_json,
    )


@commands.command()
def prune(
    data: Data,
    weights: Annotated[str, typer.Option(help="The trained checkpoint.")],
    remove: Annotated[float, typer.Option(help="The share of the head's weights to remove at least.")] = 0.7,
    penalty: Annotated[str, typer.Option(help="group, paper (its L1 formula) or magnitude (none).")] = "group",
    strength: Annotated[float | None, typer.Option(help="Lambda. Default: from the weights and the steps.")] = None,
    sparse_epochs: Annotated[
        int | None,
        typer.Option(help="Epochs under the penalty. Default: 5, or on a small set as many as make 600 steps."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Of fine-tuning. Default: the recipe's.")] = None,
    recipe: Recipe = None,
    imgsz: Imgsz = None,
    batch: Batch = None,
    control: Annotated[bool, typer.Option("--control", help="Also train the same way without pruning.")] = False,
    seed: Seed = 0,
    device: Device = None,
    tag: Tag = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Shrink a detector's head by group sparsity. It is then fine-tuned."""
    report(
        lambda: wildfo.prune(
            data,
            weights=weights,
            remove=remove,
            penalty=penalty,
            strength=strength,
            sparse_epochs=sparse_epochs,
            epochs=epochs,
            recipe=recipe,
            imgsz=imgsz,
            batch=batch,
            control=control,
            seed=seed,
            device=device,
            tag=tag,
            out=out,
        ),
        as_json,
    )


@commands.command()
def ablate(
    data: Data,
    family: Annotated[str, typer.Option(help="wildasm, aps or stock.")] = "wildasm",
    variants: Variants = None,
    seeds: Annotated[int, typer.Option(help="How many times each variant is trained.")] = 1,
    weights: Start = None,
    recipe: Recipe = None,
    epochs: Epochs = None,
    imgsz: Imgsz = None,
    batch: Batch = None,
    field_augment: Augment = None,
    device: Device = None,
    tag: Tag = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Train a paper's eight ablations and print its table. The same command again trains what is missing."""
    report(
        lambda: wildfo.ablate(
            data,
            family=family,
            variants=variants,
            seeds=seeds,
            weights=weights,
            recipe=recipe,
            epochs=epochs,
            imgsz=imgsz,
            batch=batch,
            field_augment=field_augment,
            device=device,
            tag=tag,
            out=out,
        ),
        as_json,
    )


@commands.command()
def explain(
    name: Name,
    runs: Runs = None,
    tag: Tag = None,
    label: Annotated[str | None, typer.Option(help="Explain this class only. Default: whatever was detected.")] = None,
    layer: Annotated[str | None, typer.Option(help="Such as b9 or mhsa. Default: the head's inputs.")] = None,
    model: Annotated[str | None, typer.Option(help="The run's checkpoint, if it has moved.")] = None,
    as_json: Json = False,
) -> None:
    """Store a run's Grad-CAM heatmaps. The App draws them over the images."""
    report(lambda: wildfo.explain(name, runs, tag=tag, label=label, layer=layer, model=model), as_json)


@commands.command()
def deploy(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A checkpoint or a model's name.")],
    out: Annotated[Path | None, typer.Argument(metavar="OUT", help="A new folder. Default: NAME-deployed.")] = None,
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="onnx|openvino", help="Default: both.")
    ] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's width. Default: the training size.")] = None,
    height: Annotated[int | None, typer.Option(help="The input's height. Default: as its width.")] = None,
    dynamic: Annotated[bool, typer.Option("--dynamic", help="Take any batch and any size.")] = False,
    images: Annotated[
        list[Path] | None,
        typer.Option("--image", metavar="PATH", help="Check on this photo. Repeat it; default: two samples."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a detector as ONNX and OpenVINO for field devices. Each is checked against the checkpoint."""
    report(
        lambda: wildfo.deploy(model, out, formats=formats, imgsz=imgsz, height=height, dynamic=dynamic, images=images),
        as_json,
    )
