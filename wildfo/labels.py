"""What class names mean across datasets and detectors."""

import re
import unicodedata

ANIMAL, PERSON, VEHICLE = GENERIC_CLASSES = ("animal", "person", "vehicle")
"""MegaDetector's three classes."""

_PEOPLE = {
    *("person", "persons", "people", "human", "humans", "homo sapiens", "homo species", "homo"),
    *("hiker", "hunter", "poacher", "pedestrian", "researcher", "ranger", "tourist", "cyclist", "biker"),
}
_VEHICLES = {
    *("vehicle", "vehicles", "car", "truck", "bus", "van", "tractor", "train", "boat", "airplane"),
    *("atv", "quad", "snowmobile", "motorcycle", "motorbike", "bicycle", "bike", "official vehicle"),
}
_BLANKS = {"empty", "blank", "blanks", "nothing", "no animal", "false trigger", "misfire", "background"}


def name_key(label: str) -> str:
    """What two spellings of one class share: `Red_Fox` and `red fox` give the same key."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", label).casefold()).strip()


def generic_class(label: str) -> str:
    """`person`, `vehicle` or, for any other name, `animal`."""
    key = name_key(label)
    # Wildlife Insights has "Human-Camera Trapper", "Human - Hunter" and more.
    if key in _PEOPLE or key.startswith("human "):
        return PERSON
    return VEHICLE if key in _VEHICLES else ANIMAL


def is_blank(label: str) -> bool:
    """Whether a label is a way of saying that nothing is there."""
    return name_key(label) in _BLANKS
