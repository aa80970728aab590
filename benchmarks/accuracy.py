"""What predict's speed costs in accuracy.

python -m benchmarks.accuracy scores LABELLED_SOURCE CHECKPOINT     on its test split, beside Ultralytics' boxes
python -m benchmarks.accuracy unchanged CARDS MODEL                 what --skip-unchanged saves and loses

Clips among the cards count with three frames a second.
"""

import argparse
from pathlib import Path

from benchmarks import harness
from benchmarks.predict import contenders

# isort: split
import numpy as np

import wildfo
from wildfo import store
from wildfo.display import Table
from wildfo.evaluation.matching import match
from wildfo.records import DEFAULT_THRESHOLD


def scores(source: Path, checkpoint: Path, scratch: Path) -> None:
    imported = store.open_dataset(wildfo.import_source(source, "all").dataset)
    dataset = imported.match_tags("test").sort_by("filepath").clone("test")
    rows = []
    for name, contender in contenders(checkpoint, ["openvino", "torch"], True, scratch).items():
        result = contender(dataset)
        print(*(result.notes if result else ()), end="")
        (figures,) = wildfo.evaluate(dataset, list(result.runs) if result else "peer").runs.values()
        rows.append((name, figures.map50, figures.map50_95, figures.precision, figures.recall))
    print(
        Table(
            f"{checkpoint.stem} on {len(dataset)} test images", ("", "mAP50", "mAP50-95", "precision", "recall"), rows
        )
    )


def unchanged(cards: Path, model: str) -> None:
    name = wildfo.import_source(cards, "cards", frames="rate").dataset
    wildfo.predict(name, {"warm_up": model})
    every = wildfo.predict(name, {"every": model})
    some = wildfo.predict(name, {"some": model}, skip_unchanged=True)
    images = store.read(store.select(name), boxes=["every", "some"])
    wanted, found = (boxes.above(DEFAULT_THRESHOLD) for boxes in images.boxes.values())
    classes = sorted({*wanted.classes, *found.classes})
    kept = np.count_nonzero(match(wanted.with_classes(classes), found.with_classes(classes)).found_of >= 0)
    print(*some.notes, f"Of {len(images)} frames, {every.seconds / some.seconds:.2f} times as fast.")
    print(f"It lost {len(wanted) - kept} of {len(wanted)} detections, and added {len(found) - kept}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("scores", "unchanged"))
    parser.add_argument("source", type=Path)
    parser.add_argument("model")
    options = parser.parse_args()
    with harness.workspace() as scratch:
        if options.what == "scores":
            scores(options.source, Path(options.model), scratch)
        else:
            unchanged(options.source, options.model)


if __name__ == "__main__":
    main()
