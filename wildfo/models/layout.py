"""Compose a variant's Ultralytics configuration from its stock base and its switches.

Layers are wired by role, not by index, so a switch can add rows freely and weights can find their layer again:
`b4` is the backbone's row 4, `td3` the top-down block at P3, `bu4` the bottom-up block at P4. A block's resampling
and concatenation rows are `<role>.in` and `<role>.cat`.
"""

from copy import deepcopy
from typing import Any

from ultralytics.nn.tasks import yaml_model_load

from wildfo.models.variants import Variant

Config = dict[str, Any]
Row = tuple[list[str], int, str, list[Any]]  # input roles, repeats, module, arguments

NARROW_WIDTH = 0.125  # share of the configured channels; scale n has 0.25
NARROW_HEAD = 24  # hidden channels of each head branch
_STOCK_NECK = [f"{block}{part}" for block in ("td4", "td3", "bu4", "bu5") for part in (".in", ".cat", "")]


def compose(variant: Variant, *, residual: bool = False) -> Config:
    """The configuration of a variant. `residual` puts a shortcut around MHSA."""
    config: Config = yaml_model_load(f"{variant.base}.yaml")
    config["yaml_file"] = f"{variant.name}.yaml"
    if not variant.switches:
        return config

    stock = dict(zip(roles_of(config), config["backbone"] + config["head"], strict=True))
    rows: dict[str, Row] = {f"b{i}": ([], n, module, args) for i, (_, n, module, args) in enumerate(config["backbone"])}
    if "mhsa" in variant.switches:
        rows["mhsa"] = ([], 1, "MHSA", [residual])
    backbone_rows = len(rows)
    outputs = _add_neck(rows, stock, variant)
    rows["head"] = (outputs, 1, "Detect", ["nc"])

    index = {role: i for i, role in enumerate(rows)}
    table: list[list[Any]] = [
        [[-1 if role == "previous" else index[role] for role in inputs] or -1, repeats, module, deepcopy(arguments)]
        for inputs, repeats, module, arguments in rows.values()
    ]
    for row in table:
        if row[2] == "C2PSA" and "acmix" in variant.switches:
            row[2] = "C2PSA-ACmix"
        if row[2] == "C3k2" and row[3][1] and "pconv" in variant.switches:  # only blocks that hold C3k sub-blocks
            row[2] = "C3k2-P"
    config.update(backbone=table[:backbone_rows], head=table[backbone_rows:], roles=list(rows))
    if variant.narrow:
        config["scales"][config["scale"]][1] = NARROW_WIDTH
        config["head_widths"] = {
            f"{kind}.{i}": [NARROW_HEAD] * 2 for kind in ("cv2", "cv3") for i in range(len(outputs))
        }
    return config


def roles_of(config: Config) -> list[str]:
    """The role of each row. In a network with another neck than the stock one, a row's role is its place."""
    if "roles" in config:
        return list(config["roles"])
    neck = [row[2] for row in config["head"][:-1]]
    is_stock = len(neck) == len(_STOCK_NECK) and neck[1::3] == ["Concat"] * 4
    names = _STOCK_NECK if is_stock else [f"n{i}" for i in range(len(neck))]
    return [*(f"b{i}" for i in range(len(config["backbone"]))), *names, "head"]


def _add_neck(rows: dict[str, Row], stock: dict[str, list[Any]], variant: Variant) -> list[str]:
    """Append the top-down and bottom-up paths, and return the roles that feed the head."""
    p2, bifpn, slim = (switch in variant.switches for switch in ("p2", "bifpn", "slimneck"))
    lateral = {2: "b2", 3: "b4", 4: "b6", 5: "b8"}
    top_down = {3: "td3", 4: "td4", 5: list(rows)[-1]}

    def add(role: str, level: int, resample: Row, skips: list[str]) -> None:
        _, repeats, module, arguments = stock.get(role, stock["td3"])
        arguments = [_channels(level), *arguments[1:]]
        if module == "A2C2f" and level == 2:  # A2C2f refuses a hidden width under 32 channels
            module, arguments = "C3k2", [_channels(level), True]
        rows[f"{role}.in"] = resample
        rows[f"{role}.cat"] = (["previous", *skips], 1, "WConcat" if bifpn else "Concat", [1])
        rows[role] = ([], 1, "VoVGSCSPC", arguments[:1]) if slim else ([], repeats, module, arguments)

    finest = 2 if p2 else 3
    for level in range(4, finest - 1, -1):
        add(f"td{level}", level, ([], 1, "nn.Upsample", [None, 2, "nearest"]), [lateral[level]])
    for level in range(finest + 1, 6):
        down: Row = ([], 1, "GSConv" if slim else "Conv", [_channels(level - 1), 3, 2])
        add(f"bu{level}", level, down, [top_down[level], *([lateral[level]] if bifpn else [])])
    return [f"td{finest}", *(f"bu{level}" for level in range(finest + 1, 6))]


def _channels(level: int) -> int:
    """A pyramid level's channels before the scale's width is applied."""
    return 32 << level
