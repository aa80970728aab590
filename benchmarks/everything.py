"""Every step on a synthetic survey, through Python, the command line and the App's operators, with peak memory.

    python -m benchmarks.everything [--images 1000 100000] [--interfaces python cli operator] [--steps import ...]

Each step runs in a process of its own. Python and the operators are timed from the call, as in a program or an App that
is already running. The command line is timed as a whole, with its start-up. Memory is the process's, without MongoDB's.
The images are tiny, so that the times are wildfo's own; `benchmarks.predict` and `benchmarks.importing` use real ones.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import harness, synthetic
from wildfo.display import Table, cell_text

INTERFACES = ("python", "cli", "operator")
SIZE = (64, 48)
SURVEY = {"blank": 0.5, "labelled": 0.8, "animals": 2, "clutter": 2}
"""About one true box an image, and three boxes of each run."""


class Step(NamedTuple):
    verb: str
    options: dict[str, Any]
    command: str
    """Its words are templates, as are the options: {name} is the dataset, {source} and {out} are folders."""


def importing(file: str, run: str | None = None) -> Step:
    options = {"source": f"{{source}}/{file}", "dataset": "{name}"} | ({"as_run": run} if run else {})
    return Step("import_source", options, f"import {{source}}/{file} --dataset {{name}}" + f" --as {run}" * bool(run))


def exporting(format: str) -> Step:
    out = f"{{out}}/{format}"
    return Step("export", {"out": out, "format": format}, f"export {{name}} {out} --format {format}")


STEPS = {
    "import": importing("labels.json"),
    "import-run": importing("good.json", "good"),
    "import-second-run": importing("weak.json", "weak"),
    "split": Step("split", {}, "split {name}"),
    "audit": Step("audit", {}, "audit {name}"),
    "evaluate": Step("evaluate", {"runs": ["good"]}, "evaluate {name} --run good"),
    "diagnose": Step("diagnose", {"runs": ["good"]}, "diagnose {name} --run good"),
    "compare": Step("compare", {}, "compare {name}"),
    "report": Step("report", {"out": "{out}/report.html"}, "report {name} {out}/report.html"),
    "mine-errors": Step("mine", {"purpose": "errors"}, "mine {name} --for errors"),
    "mine-labels": Step("mine", {"purpose": "labels"}, "mine {name} --for labels"),
    "mine-unlabelled": Step("mine", {"purpose": "unlabelled"}, "mine {name} --for unlabelled"),
    "export-yolo": exporting("yolo"),
    "export-coco": exporting("coco"),
    "export-csv": exporting("csv"),
    "repeats": Step("find_repeats", {}, "repeats {name}"),
    "smooth": Step("smooth", {}, "smooth {name}"),
    "events": Step("events", {"run": "good"}, "events {name} --run good"),
    "tables": Step("survey_tables", {"run": "good", "out": "{out}/tables"}, "tables {name} {out}/tables --run good"),
    "predict": Step("predict", {"models": ["demo-aps"], "imgsz": 32}, "predict {name} --model demo-aps --imgsz 32"),
}

CALLER = """
import asyncio, json, sys, time, wildfo, wildfo.store
interface, verb, name, options = *sys.argv[1:4], json.loads(sys.argv[4])
function = getattr(wildfo, verb)
wildfo.store.connect()
if interface == "python":
    start = time.perf_counter()
    function(**options) if verb == "import_source" else function(name, **options)
else:
    from fiftyone.operators.executor import execute_or_delegate_operator
    from wildfo.workflows.launch import PLUGIN, register_plugin
    register_plugin()
    params = {**options, "more": True, "source": {"absolute_path": options.get("source")}}
    request = {"dataset_name": None if verb == "import_source" else name, "params": params, "view": []}
    start = time.perf_counter()
    started = asyncio.run(execute_or_delegate_operator(f"{PLUGIN}/{verb}", request))
    started.raise_exceptions()
    messages = [message.to_json_line() for message in started.result]
    assert any('"outcome": "done"' in message for message in messages), messages[-2:]
print(time.perf_counter() - start)
"""


def write_source(folder: Path, images: int) -> None:
    """Distinct JPEGs, their labels as COCO Camera Traps, and two runs as MegaDetector files."""
    from PIL import Image

    Image.effect_noise(SIZE, 40).convert("RGB").save(photo := io.BytesIO(), "JPEG", comment=b"#" * 12)
    number_of = {name: number for number, name in enumerate(synthetic.SPECIES, 1)}
    folder.mkdir()
    with ExitStack() as stack:
        lists = {name: stack.enter_context((folder / name).open("w+")) for name in ("images", "notes", *synthetic.RUNS)}

        def add(name: str, entry: dict[str, object]) -> None:
            lists[name].write(f",{json.dumps(entry)}")

        for number, record in enumerate(synthetic.records(images, root=folder, sites=images // 2000 + 10, **SURVEY)):
            path, file = Path(record.filepath), record.relative_path
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(photo.getvalue().replace(b"#" * 12, b"%012d" % number))
            add("images", {"id": file, "file_name": file, "location": record.site, "datetime": str(record.captured_at)})
            for slot, box in enumerate(record.boxes or ()):
                label = {"category_id": number_of[box.label], "bbox_relative": [round(each, 4) for each in box.xywh]}
                add("notes", {"id": f"{number}-{slot}", "image_id": file, **label})
            if record.boxes == []:
                add("notes", {"id": str(number), "image_id": file, "category_id": 0})
            for run, found in record.runs.items():
                boxes = [
                    {
                        "category": str(number_of[box.label]),
                        "conf": round(box.confidence, 3),
                        "bbox": [round(each, 4) for each in box.xywh],
                    }
                    for box in found.boxes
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


def measure(step: Step, interface: str, **places: object) -> tuple[float, int]:
    """Seconds, and peak memory in MB."""
    if interface == "cli":
        arguments = ["-m", "wildfo", *(word.format(**places) for word in step.command.split())]
    else:
        options = {
            key: value.format(**places) if isinstance(value, str) else value for key, value in step.options.items()
        }
        arguments = ["-c", CALLER, interface, step.verb, str(places["name"]), json.dumps(options)]
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{step.command} failed through {interface}.")
    seconds = time.perf_counter() - start if interface == "cli" else float(output.split()[-1])
    return seconds, usage.ru_maxrss // (1024**2 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS), help="Later steps need the imports.")
    options = parser.parse_args()

    start_up = min(measure(Step("", {}, "--help"), "cli")[0] for _ in range(5))
    print(f"wildfo --help: {start_up:.2f} s")
    with harness.workspace() as scratch:
        os.environ["FIFTYONE_PLUGINS_DIR"] = str(scratch / "plugins")
        for images in options.images:
            write_source(source := scratch / f"source-{images}", images)
            rows = []
            for title in options.steps:
                row: list[object] = [title]
                for interface in options.interfaces:
                    (out := scratch / f"out-{images}-{interface}").mkdir(exist_ok=True)
                    row += measure(STEPS[title], interface, name=f"{interface}-{images}", source=source, out=out)
                print(*map(cell_text, row), file=sys.stderr)
                rows.append(row)
            columns = [f"{interface} {unit}" for interface in options.interfaces for unit in ("s", "MB")]
            print(Table(f"\n{images:,} synthetic images", ["step", *columns], rows), flush=True)


if __name__ == "__main__":
    main()
