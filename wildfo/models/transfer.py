"""Start a network from another's weights, although its layers have moved or been replaced."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel

from wildfo import progress
from wildfo.labels import name_key
from wildfo.models import head
from wildfo.models.blocks import WConcat
from wildfo.models.layout import roles_of
from wildfo.models.precision import fast_forward

IMITATION_RATE = 0.01  # AdamW's peak learning rate while new layers imitate the old


def layers_by_role(network: DetectionModel) -> dict[str, Any]:
    return dict(zip(roles_of(network.yaml), network.model, strict=True))


@torch.no_grad()
def transfer(source: DetectionModel, target: DetectionModel) -> dict[str, float]:
    """Copy every weight that has a place in the target. Returns the share of each layer's parameters filled."""
    old, new = layers_by_role(source), layers_by_role(target)
    filled = {}
    for role, layer in new.items():
        copied = 0
        if role == "head":
            copied = _copy_head(source, target)
        elif type(old.get(role)) is type(layer):
            state = old[role].state_dict()
            if (joint := f"{role}.cat") in old and "cv1.conv.weight" in state:
                state["cv1.conv.weight"] = _rejoined(state["cv1.conv.weight"], old[joint], new[joint], layer.cv1.conv)
            copied = _copy_matching(state, layer)
        if size := sum(parameter.numel() for parameter in layer.parameters()):
            filled[role] = copied / size
    return filled


def _copy_matching(state: dict[str, Tensor], layer: nn.Module) -> int:
    shapes = {name: tensor.shape for name, tensor in layer.state_dict().items()}
    matching = {name: tensor for name, tensor in state.items() if shapes.get(name) == tensor.shape}
    layer.load_state_dict(matching, strict=False)
    return sum(parameter.numel() for name, parameter in layer.named_parameters() if name in matching)


def _rejoined(weight: Tensor, old: Any, new: Any, conv: nn.Conv2d) -> Tensor:
    """The first weights after a concatenation that has become weighted: same response, and zero for a third input."""
    if isinstance(old, WConcat) or not isinstance(new, WConcat):
        return weight
    extra = conv.in_channels - weight.shape[1] if len(new.f) > len(old.f) else 0
    return nn.functional.pad(weight / new.shares()[0], (0, 0, 0, 0, 0, max(extra, 0)))


def _copy_head(source: DetectionModel, target: DetectionModel) -> int:
    """Copy branches between levels of equal stride, and the class outputs between classes of equal name."""
    old_branches, old_strides = head.branches(source.model[-1]), source.stride.tolist()
    known = {name_key(name): i for i, name in source.names.items()}
    copied = 0
    for name, branch in head.branches(target.model[-1]).items():
        kind, level = name.split(".")
        stride = float(target.stride[int(level)])
        old = old_branches.get(f"{kind}.{old_strides.index(stride)}") if stride in old_strides else None
        if old is None or type(old[0]) is not type(branch[0]):
            continue
        old = deepcopy(old)
        pairs = zip(head.hidden_layers(old), head.hidden_layers(branch), strict=True)
        strongest = [head.channel_norms(a).argsort(descending=True)[: b.conv.out_channels] for a, b in pairs]
        head.keep_channels(old, [channels.sort().values for channels in strongest])
        state = old.state_dict()
        if kind.endswith("cv3"):
            for key in ("2.weight", "2.bias"):
                rows, state[key] = state[key], branch.state_dict()[key].clone()
                for i, label in target.names.items():
                    if (j := known.get(name_key(label))) is not None and rows[j].shape == state[key][i].shape:
                        state[key][i] = rows[j]
        copied += _copy_matching(state, branch)
    return copied


def imitate(
    source: DetectionModel, target: DetectionModel, filled: dict[str, float], batches: Iterable[Tensor], steps: int
) -> None:
    """Teach the target's new layers to give the maps of the source's layers that they replace.

    A fresh block in the middle of a trained network feeds noise to everything after it. Every value of a map is a
    training signal here, so this repairs in a few hundred steps what the detection loss needs many epochs for.
    """
    old, new = layers_by_role(source), layers_by_role(target)
    incomplete = [role for role, share in filled.items() if share < 1]
    learners = {role: new[role] for role in incomplete if role != "head" and not role.endswith(".cat")}
    # With a P2 level, the head reads P3 from a new bottom-up block instead of the top-down one.
    teachers = {role: old.get(role, old.get("td3") if role == "bu3" else None) for role in learners}
    probe = torch.zeros(1, 3, 64, 64, device=next(target.parameters()).device)
    wanted, given = _maps(source.eval(), probe), _maps(target.eval(), probe)
    pairs = [(t.i, new[role].i) for role, t in teachers.items() if t and wanted[t.i].shape == given[new[role].i].shape]
    if not pairs or not steps:
        return

    source.requires_grad_(False)
    target.requires_grad_(False)
    learning = nn.ModuleList(learners.values()).train().requires_grad_()
    optimizer = torch.optim.AdamW(learning.parameters(), IMITATION_RATE, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 10, 1 - step / steps))
    for step, images in zip(range(steps), batches, strict=False):
        with fast_forward(probe.device):
            images = images.to(probe.device, memory_format=torch.channels_last)
            wanted, given = _maps(source, images, max(pairs)[0]), _maps(target, images, max(j for _, j in pairs))
        errors = [nn.functional.mse_loss(given[j].float(), wanted[i].float()) / wanted[i].var() for i, j in pairs]
        torch.stack(errors).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        progress.report("Fitting the new layers", step + 1, steps)
    target.requires_grad_()


def _maps(network: DetectionModel, images: Tensor, last: int = -2) -> list[Tensor]:
    """The output of each layer up to `last`, which by default is the one before the head."""
    maps = [images]
    for layer in network.model[: last + 1]:
        inputs = [maps[i if i < 0 else i + 1] for i in ([layer.f] if isinstance(layer.f, int) else layer.f)]
        maps.append(layer(inputs[0] if isinstance(layer.f, int) else inputs))
    return maps[1:]
