"""Start a network from another's weights, although its layers have moved or been replaced."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel

from wildfo import progress
from wildfo.labels import name_key
from wildfo.models import head
from wildfo.models.blocks import WConcat
from wildfo.models.layout import roles_of
from wildfo.models.network import count_parameters, layer_maps
from wildfo.models.precision import fast_forward

Branch = tuple[int, nn.Sequential]  # the index of the layer that feeds it, and the branch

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
        elif role in old and isinstance(old[role], type(layer)):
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
    extra = conv.in_channels - weight.shape[1] if len(new.w) > len(old.f) else 0
    return functional.pad(weight / new.shares()[0], (0, 0, 0, 0, 0, max(extra, 0)))


def _copy_head(source: DetectionModel, target: DetectionModel) -> int:
    """Copy each branch's strongest channels, and the class outputs between classes of equal name."""
    old_classes, new_classes = shared_classes(source, target)
    copied = 0
    for kind, (_, old), (_, new) in _paired_branches(source, target):
        old = deepcopy(old)
        pairs = zip(head.hidden_layers(old), head.hidden_layers(new), strict=True)
        strongest = [head.channel_norms(a).argsort(descending=True)[: b.conv.out_channels] for a, b in pairs]
        head.keep_channels(old, [channels.sort().values for channels in strongest])
        state = old.state_dict()
        if kind.endswith("cv3"):
            for key in ("2.weight", "2.bias"):
                rows, state[key] = state[key], new.state_dict()[key].clone()
                if rows.shape[1:] == state[key].shape[1:]:
                    state[key][new_classes] = rows[old_classes]
        copied += _copy_matching(state, new)
    return copied


def shared_classes(source: DetectionModel, target: DetectionModel) -> tuple[list[int], list[int]]:
    """The indices in each network of the classes that both know."""
    known = {name_key(name): i for i, name in source.names.items()}
    shared = {i: known[name_key(name)] for i, name in target.names.items() if name_key(name) in known}
    return list(shared.values()), list(shared)


def _paired_branches(source: DetectionModel, target: DetectionModel) -> Iterator[tuple[str, Branch, Branch]]:
    """The head branches of one kind and stride that both networks have."""

    def by_stride(network: DetectionModel) -> dict[tuple[str, float], Branch]:
        detect, found = network.model[-1], {}
        for name, branch in head.branches(detect).items():
            kind, level = name.split(".")
            found[kind, float(network.stride[int(level)])] = (detect.f[int(level)], branch)
        return found

    old = by_stride(source)
    for key, new in by_stride(target).items():
        if key in old and type(old[key][1][0]) is type(new[1][0]):
            yield key[0], old[key], new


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
    device = next(target.parameters()).device
    wanted, given = (
        layer_maps(network.eval(), torch.zeros(1, 3, 64, 64, device=device)) for network in (source, target)
    )
    pairs = [(t.i, new[role].i) for role, t in teachers.items() if t and wanted[t.i].shape == given[new[role].i].shape]
    old_classes, new_classes = shared_classes(source, target)
    narrowed = [
        (a, b)
        for kind, a, b in _paired_branches(source, target)
        if kind == "cv3" and old_classes and count_parameters(a[1][:2]) != count_parameters(b[1][:2])
    ]
    if not (pairs or narrowed) or not steps:
        return

    source.requires_grad_(False)
    target.requires_grad_(False)
    learning = nn.ModuleList([*learners.values(), *(branch for _, (_, branch) in narrowed)]).train().requires_grad_()
    optimizer = torch.optim.AdamW(learning.parameters(), IMITATION_RATE, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 10, 1 - step / steps))
    for images in progress.track(islice(batches, steps), "Fitting the new layers", steps):
        with fast_forward(device):
            images = images.to(device, memory_format=torch.channels_last)
            wanted, given = layer_maps(source, images), layer_maps(target, images)
            # Detached, so that gradients need not travel back through the whole neck.
            logits = [(a(wanted[i]), b(given[j].detach())) for (i, a), (j, b) in narrowed]
        errors = [functional.mse_loss(given[j].float(), wanted[i].float()) / wanted[i].var() for i, j in pairs]
        for old_logits, new_logits in logits:
            scores, answers = old_logits[:, old_classes].float().sigmoid(), new_logits[:, new_classes].float()
            errors.append(functional.binary_cross_entropy_with_logits(answers, scores, reduction="sum") / len(images))
        torch.stack(errors).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    target.requires_grad_()
