"""One training run on a staged set: build the starting network, train it, and leave `weights/best.pt`."""

import shutil
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from ultralytics.cfg import get_cfg
from ultralytics.data import build_dataloader, build_yolo_dataset
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import init_seeds, parse_device, select_device

from wildfo.errors import UsageError, WildfoError
from wildfo.memory import reusing_memory
from wildfo.models import head
from wildfo.models.blocks import MHSA
from wildfo.models.checkpoints import NOTES, load_network, read_checkpoint, save_network
from wildfo.models.layout import compose, roles_of
from wildfo.models.network import build_network, count_parameters, quiet
from wildfo.models.recipes import Recipe
from wildfo.models.trainer import Trainer, read_staged
from wildfo.models.transfer import imitate, layers_by_role, transfer
from wildfo.models.variants import Variant

IMITATION_BATCH = 8  # images
IMITATION_PASSES = 4  # over the training set at most, so that a trial on a handful of images stays quick


@quiet()
def find_device(device: str | None) -> torch.device:
    """The first of the devices named, or else a GPU where there is one."""
    try:
        return select_device(parse_device("" if device in (None, "auto") else device), verbose=False)
    except ValueError as error:
        count = torch.cuda.device_count()
        raise UsageError(f"Cannot use device {device!r}: torch sees {count} GPUs. Give cpu, mps, 0 or 0,1.") from error


def starting_network(
    variant: Variant | None, source: DetectionModel | None, names: dict[int, str], *, residual: bool | None = None
) -> tuple[DetectionModel, dict[str, float]]:
    """The variant, or else the source's own architecture, and the share of each layer that the source filled."""
    if variant:
        if residual is None:  # as the source has it; and a new MHSA must not erase what a trained backbone sees
            residual = source is not None and all(m.residual for m in source.modules() if isinstance(m, MHSA))
        config = compose(variant, residual=residual)
    else:
        assert source is not None
        config = {**deepcopy(source.yaml), "head_widths": head.widths_of(source.model[-1])}
    network = build_network(config, len(names))
    network.names = names
    filled = transfer(source, network) if source else {}
    if filled.get("b0", 1) < 1:
        raise UsageError(
            f"The starting weights have another width than {variant.name if variant else 'a colour network'}, so none "
            "of them fit. Leave out --variant to keep their architecture, or leave out --weights to start from scratch."
        )
    return network, filled


@quiet()
def fit(
    data_yaml: Path,
    out: Path,
    variant: Variant | None,
    source: DetectionModel | None,
    recipe: Recipe,
    notes: dict[str, Any],
    *,
    seed: int = 0,
    device: str | None = None,
    residual: bool | None = None,
) -> Path:
    """Train into `out`, continuing from its last epoch if it has one, and return the finished checkpoint."""
    last, best = out / "weights" / "last.pt", out / "weights" / "best.pt"
    if not last.exists() and best.exists() and read_checkpoint(best)["epoch"] == -1:  # which marks a finished one
        return best
    place = {
        "data": str(data_yaml),
        "save_dir": str(out),
        "device": None if device == "auto" else device,
        "plots": False,
    }
    if not last.exists():
        init_seeds(seed)
        data = read_staged(data_yaml)
        network, filled = starting_network(variant, source, data["names"], residual=residual)
        inherited = sum(share * count_parameters(layers_by_role(network)[role]) for role, share in filled.items())
        network.yaml[NOTES] = {
            **notes,
            "field_augment": recipe.field_augment,
            "inherited": round(inherited / count_parameters(network), 2),
        }
        whole = [filled.get(role, bool(source)) == 1 for role in roles_of(network.yaml)[:-1]]
        arguments = {**recipe.arguments(), "freeze": min(recipe.freeze, [*whole, False].index(False)), "seed": seed}
        if source:
            _warm_up(source, network, filled, data, recipe, find_device(device))
        trainer = Trainer(overrides={**arguments, **place, "model": network.yaml["yaml_file"]})
        trainer.model = network
        _run(trainer)
    elif (saved := read_checkpoint(last))["epoch"] + 1 < saved["train_args"]["epochs"]:
        _run(Trainer(overrides={**place, "model": str(last), "resume": str(last)}))
    save_network(load_network(best), best)
    last.unlink()
    return best


def epochs_done(out: Path) -> int:
    """From the last row of Ultralytics' log. Counting rows would include an epoch that a kill made it repeat."""
    return int((out / "results.csv").read_text(encoding="utf-8").splitlines()[-1].partition(",")[0])


def _run(trainer: Trainer) -> None:
    with reusing_memory():
        trainer.train()
    if trainer.loss is not None and not trainer.loss.isfinite():
        shutil.rmtree(trainer.wdir)  # or the same command would then take them for a result
        raise WildfoError("Training diverged: the loss is not a number. Start again with a lower learning rate.")


def _warm_up(
    source: DetectionModel,
    network: DetectionModel,
    filled: dict[str, float],
    data: dict[str, Any],
    recipe: Recipe,
    device: torch.device,
) -> None:
    def batches() -> Iterator[torch.Tensor]:
        settings = get_cfg(overrides={"imgsz": recipe.imgsz, "mosaic": 0.5})
        dataset = build_yolo_dataset(settings, data["train"], IMITATION_BATCH, data)
        loader = build_dataloader(dataset, IMITATION_BATCH, workers=0, device=device)
        while True:
            yield from (batch["img"].float() / 255 for batch in loader)

    images = sum(1 for _ in Path(data["train"]).iterdir())
    steps = min(recipe.imitation_steps, IMITATION_PASSES * images // IMITATION_BATCH)
    teacher = deepcopy(source).to(device, memory_format=torch.channels_last)
    imitate(teacher, network.to(device, memory_format=torch.channels_last), filled, batches(), steps)
    network.cpu()
