"""The synthetic survey as files to import. Its images are tiny, so that a step's time is wildfo's own."""

import io
import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from PIL import Image

from benchmarks import synthetic
from wildfo.records import Box

SIZE = (64, 48)
SURVEY = {"blank": 0.5, "labelled": 0.8, "animals": 2, "clutter": 2}
"""About one true box an image, and three boxes of each run."""
ROCK = Box("boar", (0.7, 0.7, 0.1, 0.1), 0.4)


def write_source(folder: Path, images: int) -> None:
    """Distinct JPEGs, their labels as COCO Camera Traps, two runs as MegaDetector files, and a species' range."""
    Image.effect_noise(SIZE, 40).convert("RGB").save(photo := io.BytesIO(), "JPEG", comment=b"#" * 12)
    number_of = {name: number for number, name in enumerate(synthetic.SPECIES, 1)}
    folder.mkdir()
    with ExitStack() as stack:
        lists = {name: stack.enter_context(TemporaryFile("w+")) for name in ("images", "notes", *synthetic.RUNS)}

        def add(name: str, entry: dict[str, object]) -> None:
            lists[name].write(f",{json.dumps(entry)}")

        for number, record in enumerate(synthetic.records(images, root=folder, sites=images // 2000 + 10, **SURVEY)):
            path, file = Path(record.filepath), record.relative_path
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(photo.getvalue().replace(b"#" * 12, b"%012d" % number))
            place = {"location": record.site, **record.location._asdict()}
            add("images", {"id": file, "file_name": file, "datetime": str(record.captured_at), **place})
            for slot, box in enumerate(record.boxes or ()):
                label = {"category_id": number_of[box.label], "bbox_relative": [round(each, 4) for each in box.xywh]}
                add("notes", {"id": f"{number}-{slot}", "image_id": file, **label})
            if record.boxes == []:
                add("notes", {"id": str(number), "image_id": file, "category_id": 0})
            elif record.boxes is None and (seen := record.runs["good"].boxes) and seen[0].confidence > 0.5:
                add("notes", {"id": str(number), "image_id": file, "category_id": number_of[seen[0].label]})
            for run, found in record.runs.items():
                rocks = [ROCK] * (run == "weak" and record.site == "site000")
                boxes = [
                    {
                        "category": str(number_of[box.label]),
                        "conf": round(box.confidence, 3),
                        "bbox": [round(each, 4) for each in box.xywh],
                    }
                    for box in (*found.boxes, *rocks)
                ]
                add(run, {"file": file, "detections": boxes})

        def finish(file: str, head: dict[str, object], **parts: str) -> None:
            with (folder / file).open("w") as out:
                out.write(json.dumps(head)[:-1])
                for key, name in parts.items():
                    out.write(f', "{key}": [')
                    lists[name].seek(1)
                    shutil.copyfileobj(lists[name], out)
                    out.write("]")
                out.write("}")

        categories = [{"id": number, "name": name} for name, number in {"empty": 0, **number_of}.items()]
        finish("labels.json", {"info": {}, "categories": categories}, images="images", annotations="notes")
        names = {str(number): name for name, number in number_of.items()}
        for run in synthetic.RUNS:
            finish(f"{run}.json", {"info": {"format_version": "1.6"}, "detection_categories": names}, images=run)
    west = {"type": "Polygon", "coordinates": [[[5, 45], [11, 45], [11, 50], [5, 50], [5, 45]]]}
    feature = {"type": "Feature", "properties": {"species": "boar"}, "geometry": west}
    (folder / "ranges.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
