"""The networks that wildfo can build, each a stock network plus switches. Importing this does not load torch."""

from dataclasses import dataclass
from itertools import combinations

from wildfo.errors import UsageError

ASM_SWITCHES = ("p2", "bifpn", "mhsa")
APS_SWITCHES = ("acmix", "pconv", "slimneck")
STOCK = ("yolov8n", "yolov9t", "yolov10n", "yolo11n", "yolo11s", "yolo12n", "yolo12s")


@dataclass(frozen=True)
class Variant:
    name: str
    base: str
    switches: tuple[str, ...] = ()
    narrow: bool = False  # half the channels, for the demo and for quick trials on a CPU


def _ablations(name: str, base: str, switches: tuple[str, ...]) -> tuple[Variant, ...]:
    """Every subset of a paper's switches, in the order of its table."""
    subsets = [subset for size in range(len(switches)) for subset in combinations(switches, size)]
    return (*(Variant("+".join((base, *subset)), base, subset) for subset in subsets), Variant(name, base, switches))


FAMILIES = {
    "wildasm": _ablations("wildasm", "yolov8n", ASM_SWITCHES),
    "aps": _ablations("aps", "yolo11n", APS_SWITCHES),
    "stock": tuple(Variant(name, name) for name in STOCK),
}
VARIANTS = {
    variant.name: variant
    for variant in (
        *FAMILIES["stock"],
        *FAMILIES["wildasm"],
        *FAMILIES["aps"],
        Variant("yolo11n-asm", "yolo11n", ASM_SWITCHES),
        Variant("yolo12n-asm", "yolo12n", ASM_SWITCHES),
        Variant("wildasm-narrow", "yolov8n", ASM_SWITCHES, narrow=True),
        Variant("aps-narrow", "yolo11n", APS_SWITCHES, narrow=True),
    )
}
_PAPER_NAMES = {"yolo-wildasm": "wildasm", "yolo11-aps": "aps"}


def find_variant(name: str) -> Variant:
    """Look a variant up by its name, or by a base and its switches in any order, such as `yolov8n+mhsa+p2`."""
    typed = "".join(name.lower().split()).replace("_", "-").replace("yolov11", "yolo11").replace("yolov12", "yolo12")
    base, *switches = typed.split("+")
    for variant in VARIANTS.values():
        composed = not variant.narrow and (variant.base, set(variant.switches)) == (base, set(switches))
        if composed or variant.name == _PAPER_NAMES.get(typed, typed):
            return variant
    raise UsageError(f"There is no variant {name!r}. Choose from: {', '.join(VARIANTS)}.")
