"""Pascal VOC: an XML file of pixel boxes per image."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from wildfo import progress
from wildfo.errors import WildfoError
from wildfo.formats import folder
from wildfo.formats.copies import flat_name
from wildfo.formats.geometry import NO_SIZE, fractions, size_of
from wildfo.formats.labelling import Labels, clean, origin_in, run_key, split_in
from wildfo.formats.locate import names_media, record_at, slashed
from wildfo.formats.source import ReadOptions, Source
from wildfo.formats.target import Export
from wildfo.formats.values import parse_number
from wildfo.records import XYWH, Box, ImageRecord, Origin, RunInfo, Species

IMAGES = "JPEGImages"
MAX_XML_BYTES = 5_000_000

_KIND_FOLDER = re.compile("(?<![^/])(annotations?|xmls?|labels|images|jpegimages|imgs?)/")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Object(NamedTuple):
    label: str
    pixels: XYWH
    confidence: float | None
    origin: Origin
    crowd: bool


class _Annotation(NamedTuple):
    file: str
    """The XML file, below the source, without its extension."""
    image: str
    size: tuple[int, int] | None
    objects: list[_Object]
    origin: Origin


def is_voc(path: Path) -> bool:
    """Whether a folder has annotations at its top, or in a folder named after them or after a split."""
    named = [each for each in path.iterdir() if split_in(each.name) or re.search("(?i)annot|xml|label|voc", each.name)]
    for top in (path, *named, *(each / name for each in named for name in ("Annotations", "annotations"))):
        for file in islice(top.glob("[!.]*.[xX][mM][lL]"), 5):
            with file.open("rb") as text:
                if re.search(rb"<annotation[\s>]", text.read(1000).replace(b"\0", b"")):
                    return True
    return False


def read(path: Path, options: ReadOptions) -> Source:
    source, top = Source("voc"), path if path.is_dir() else path.parent
    annotations = []
    for file in progress.track(list(_xml_files(top)) if path.is_dir() else [path.name], "Reading annotations"):
        try:
            annotations.append(_parse(top, file))
        except (ValueError, LookupError, OSError, ElementTree.ParseError) as error:
            source.leave_out("XML files that are no readable VOC annotation", f"{file}: {error}")
    if not annotations:
        raise WildfoError(f"{path} holds no Pascal VOC annotation. {''.join(source.left_out)}".strip())

    root = Path(options.media_root or (top.parent if re.match("(?i)annot|xml|label", top.name) else top))
    listed = [each.relative_path or "" for each in folder.read(root).images if not folder.is_video(each.filepath)]
    listed = [image for image in listed if not re.search("Segmentation(Class|Object)/", image)]
    paths = list(_find_images(annotations, listed))
    used, homes = set(paths), {image.rpartition("/")[0] for image in paths}
    bare = [image for image in listed if path.is_dir() and image not in used and image.rpartition("/")[0] in homes]
    splits = _image_sets(top, options)
    scored = {each.confidence is not None for annotation in annotations for each in annotation.objects}
    classes = tuple(sorted({each.label for annotation in annotations for each in annotation.objects}))
    run = run_key(top.name)

    def images() -> Iterator[ImageRecord]:
        for annotation, image in zip(annotations, paths, strict=True):
            record = record_at(str(root), image)
            above, _, stem = annotation.file.rpartition("/")
            record.tags = list(
                splits.get(_place(annotation.file)) or splits.get(stem.casefold()) or filter(None, [split_in(above)])
            )
            record.width, record.height = annotation.size or (None, None)
            labels = Labels(source)
            size = size_of(record, options.orientation) if annotation.objects else None
            for each in annotation.objects:
                if size is None:
                    source.left_out[NO_SIZE] += 1
                    if each.confidence is None:
                        labels.add_species(Species(each.label, origin=each.origin))
                elif each.confidence is None:
                    labels.add_box(each.label, fractions(each.pixels, size), each.origin, each.crowd)
                else:
                    labels.add_prediction(run, each.label, fractions(each.pixels, size), each.confidence)
            if not annotation.objects and scored == {True}:
                labels.add_prediction(run, None, None, None)
            elif not annotation.objects:
                labels.blank = annotation.origin
            yield labels.onto(record)
        for image in () if scored == {True} else bare:
            source.notes["images without a readable XML file, kept as unlabelled"] += 1
            yield record_at(str(root), image)

    source.images, source.total = images(), len(annotations) + len(bare)
    source.runs = [RunInfo(run, classes, model=str(path))] if True in scored else []
    source.attach = scored == {True}
    source.classes = () if source.attach else classes
    return source


def _xml_files(top: Path) -> Iterator[str]:
    for above, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if not folder.is_litter(name))
        start = above[len(str(top)) + 1 :].replace(os.sep, "/")
        for name in sorted(files):
            if name.lower().endswith(".xml") and not folder.is_litter(name):
                yield f"{start}/{name}" if start else name


def _parse(top: Path, file: str) -> _Annotation:
    with open(f"{top}/{file}", "rb", buffering=0) as opened:  # noqa: PTH123
        if os.fstat(opened.fileno()).st_size > MAX_XML_BYTES:
            raise ValueError(f"larger than {MAX_XML_BYTES // 1_000_000} MB")
        data = opened.read()
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise ValueError("it defines entities, which no annotation needs")
    root = ElementTree.fromstring(data.lstrip(b" \r\n"))
    if root.tag.lower() != "annotation":
        raise ValueError(f"its root is <{root.tag}>")
    sides = [round(_number(size, side) or 0) for size in root.findall("size")[:1] for side in ("width", "height")]
    return _Annotation(
        file[:-4],
        slashed(root.findtext("filename") or root.findtext("path") or "").rpartition("/")[2],
        (sides[0], sides[1]) if sides and min(sides) > 0 else None,
        list(map(_object, root.findall("object"))),
        origin_in(root.findtext("origin")),
    )


def _object(element: ElementTree.Element) -> _Object:
    label, box = clean(element.findtext("name") or ""), element.find("bndbox")
    corners = [] if box is None else [_number(box, side) for side in ("xmin", "ymin", "xmax", "ymax")]
    if not label or not corners or None in corners:
        raise ValueError("an object lacks its name or a side of its box")
    left, top, right, bottom = (corner or 0 for corner in corners)
    confidence = _number(element, "confidence")
    if not 0 <= ((confidence := _number(element, "score") if confidence is None else confidence) or 0) <= 1:
        raise ValueError(f"a confidence of {confidence} is not between 0 and 1")
    pixels = min(left, right), min(top, bottom), abs(right - left), abs(bottom - top)
    return _Object(label, pixels, confidence, origin_in(element.findtext("origin")), element.findtext("iscrowd") == "1")


def _number(element: ElementTree.Element, tag: str) -> float | None:
    if not (text := element.findtext(tag)) or text.isspace():
        return None
    try:
        return int(text) if text.isdigit() and len(text) < 10 else parse_number(text)
    except ValueError as error:
        raise ValueError(f"<{tag}> {text[:40]!r} {error}") from None


def _find_images(annotations: list[_Annotation], listed: list[str]) -> Iterator[str]:
    """An image with the XML file's own name comes first: `<filename>` goes stale when files are renamed."""
    by_stem: dict[str, list[str]] = {}
    for each in listed:
        by_stem.setdefault(each.rpartition("/")[2].rpartition(".")[0].casefold(), []).append(each)
    by_place = {_place(image.rpartition(".")[0]): image for image in reversed(listed)}
    stems = Counter(annotation.file.rpartition("/")[2].casefold() for annotation in annotations)
    own = {annotation.image.rpartition(".")[0].casefold() for annotation in annotations}
    for annotation in annotations:
        stem = annotation.file.rpartition("/")[2]
        image = by_place.get(_place(annotation.file))
        # Cameras reuse names, so a name alone must be unique among both the annotations and the images.
        for name in (stem.casefold(), annotation.image.rpartition(".")[0].casefold()):
            lone = stems[name] == 1 if name == stem.casefold() else not stems[name] and len(own) == len(annotations)
            if not image and lone and len(by_stem.get(name, ())) == 1:
                image = by_stem[name][0]
        suffix = Path(annotation.image).suffix if names_media(annotation.image) else ".jpg"
        yield image or re.sub("(?i)(^|/)annotations/", rf"\1{IMAGES}/", annotation.file) + suffix


def _place(path: str) -> str:
    """A path without the folders that only say what kind of file it is."""
    return _KIND_FOLDER.sub("", path.casefold())


def _image_sets(top: Path, options: ReadOptions) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for file in sorted([*top.glob("ImageSets/Main/*.txt"), *top.glob("*/ImageSets/Main/*.txt")]):
        # `trainval.txt` repeats two splits, and `zebra_train.txt` lists every image for one class.
        if file.stem.isalpha() and (split := split_in(file.stem)):
            for line in filter(None, map(str.strip, file.read_text(options.encoding, "replace").splitlines())):
                splits.setdefault(slashed(line).casefold(), []).append(split)
    return splits


def write(export: Export, out: Path) -> None:
    """Boxed and confirmed-blank images only: to a reader of VOC, an image without objects is a blank."""
    (out / "Annotations").mkdir()
    (sets := out / "ImageSets" / "Main").mkdir(parents=True)
    with ExitStack() as stack:
        lists = {}
        for record, path, copied, _ in export.items:
            if not (record.width and record.height) or not (copied or export.media_root):
                why = "a size" if export.media_root else "a file (--media none writes annotations alone)"
                export.left_out[f"annotations of images without {why}"] += 1
                continue
            name = flat_name(record)
            stem = name.rpartition(".")[0]
            text = _annotation(record, record.width, record.height, name if copied else path)
            (out / "Annotations" / f"{stem}.xml").write_text(text, "utf-8")
            for split in filter(None, (record.split, "trainval" if record.split != "test" else None)):
                if split not in lists:
                    lists[split] = stack.enter_context((sets / f"{split}.txt").open("w", newline="\n"))
                lists[split].write(f"{stem}\n")
            export.count(replace(record, species=None))


def _annotation(record: ImageRecord, width: int, height: int, name: str) -> str:
    return (
        f"<annotation>\n\t<folder>{IMAGES}</folder>\n\t<filename>{_text(name)}</filename>\n"
        f"\t<size><width>{width}</width><height>{height}</height><depth>3</depth></size>\n"
        f"\t<segmented>0</segmented>\n\t<origin>{record.origin}</origin>\n"
        f"{''.join(_object_text(box, width, height) for box in record.boxes or ())}</annotation>\n"
    )


def _object_text(box: Box, width: int, height: int) -> str:
    x, y, w, h = box.xywh
    # Most readers take whole numbers only. A tiny box keeps one pixel.
    left, top = min(max(round(x * width), 0), width - 1), min(max(round(y * height), 0), height - 1)
    right, bottom = (
        min(max(round((x + w) * width), left + 1), width),
        min(max(round((y + h) * height), top + 1), height),
    )
    return (
        f"\t<object>\n\t\t<name>{_text(box.label)}</name>\n\t\t<pose>Unspecified</pose>\n\t\t<truncated>0</truncated>\n"
        f"\t\t<difficult>0</difficult>\n\t\t<iscrowd>{box.crowd:d}</iscrowd>\n\t\t<origin>{box.origin}</origin>\n"
        f"\t\t<bndbox><xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox>\n"
        "\t</object>\n"
    )


def _text(text: str) -> str:
    return escape(_NOT_IN_XML.sub("", text)).encode("ascii", "xmlcharrefreplace").decode()
