"""What `benchmarks.everything` times, in order: each step as a command, as a call and as a filled-in form.

Every text is a template. {name} is the dataset, {source} and {out} are folders, and {group} is a group of repeats.
"""

from typing import Any, NamedTuple


class Step(NamedTuple):
    command: str
    verb: str
    options: dict[str, Any]
    first: str | None = "{name}"
    """The call's first argument, if it is not among the options."""
    form: dict[str, Any] | None = None
    """The operator's fields beside the options."""
    operator: bool = True
    """False for a step that the App does in a panel; `benchmarks.app` times those."""


def importing(path: str, run: str | None = None, dataset: str = "{name}") -> Step:
    command = f"import {{source}}/{path} --dataset {dataset}" + (f" --as {run}" if run else "")
    options = {"source": f"{{source}}/{path}", "dataset": dataset} | ({"as_run": run} if run else {})
    if path:
        return Step(command, "import_source", options, None)
    return Step(f"{command} --format folder", "import_source", options | {"format": "folder"}, None)


def exporting(format: str, flags: str = "", **options: object) -> Step:
    out = f"{{out}}/{format}"
    return Step(f"export {{name}} {out} --format {format} {flags}", "export", {"out": out, "format": format, **options})


def training(verb: str, flags: str, **options: object) -> Step:
    data, out = "{out}/yolo/data.yaml", f"{{out}}/{verb}"
    command = f"{verb} {data} --out {out} --epochs 1 --imgsz 64 {flags}"
    form = {"source": "export", "data": data}
    return Step(command, verb, {"out": out, "epochs": 1, "imgsz": 64, **options}, data, form)


ZONE = "0,0 0.3,0 0.3,0.3"
TRAINED = "{out}/train/weights/best.pt"

ON_IMAGES = {
    "import-cards": importing("", dataset="{name}-cards"),
    "import": importing("labels.json"),
    "import-again": importing("labels.json"),
    "import-run": importing("good.json", "good"),
    "import-second-run": importing("weak.json", "weak"),
    "info": Step("info {name}", "info", {}, operator=False),
    "deployments": Step("deployments {name}", "list_deployments", {}),
    "edit-deployment": Step(
        "edit-deployment {name} site001 --latitude 47 --longitude 11",
        "edit_deployment",
        {"deployment": "site001", "latitude": 47, "longitude": 11},
    ),
    "clock": Step(
        "clock {name} site001 --shift +1h",
        "correct_clock",
        {"deployment": "site001", "shift": "+1h"},
        form={"way": "shift"},
    ),
    "split": Step("split {name}", "split", {}),
    "audit": Step("audit {name}", "audit", {}),
    "evaluate": Step("evaluate {name} --run good", "evaluate", {"runs": ["good"]}),
    "diagnose": Step("diagnose {name} --run good", "diagnose", {"runs": ["good"]}),
    "compare": Step("compare {name}", "compare", {}),
    "report": Step("report {name} {out}/report.html", "report", {"out": "{out}/report.html"}),
    "mine-errors": Step("mine {name} --for errors", "mine", {"purpose": "errors"}),
    "mine-labels": Step("mine {name} --for labels", "mine", {"purpose": "labels"}),
    "mine-unlabelled": Step("mine {name} --for unlabelled", "mine", {"purpose": "unlabelled"}),
    "evaluations": Step("evaluations {name}", "list_evaluations", {}, operator=False),
    "propose": Step("propose {name} --run good", "propose", {"run": "good"}),
    "accept": Step("accept {name} --above 0.8", "accept_proposals", {"above": 0.8}),
    "export-yolo": exporting("yolo"),
    "export-coco": exporting("coco"),
    "export-voc": exporting("voc"),
    "export-megadetector": exporting("megadetector", "--run good", runs=["good"]),
    "export-camtrap-dp": exporting(
        "camtrap-dp", "--utc-offset +01:00 --contributor Station", utc_offset="+01:00", contributors=["Station"]
    )._replace(form={"contributors": "Station"}),
    "export-csv": exporting("csv"),
    "rounds": Step("rounds {name}", "list_rounds", {}),
    "repeats": Step("repeats {name}", "find_repeats", {}),
    "suppress": Step("suppress {name} {group}", "suppress_repeats", {"groups": "{group}"}, operator=False),
    "restore": Step("restore {name}", "restore_repeats", {}, operator=False),
    "zones": Step(
        f"zones {{name}} --deployment site001 --zone '{ZONE}'",
        "ignore_zones",
        {"deployment": "site001", "zones": [ZONE]},
        form={"way": "add", "corners": ZONE},
    ),
    "smooth": Step("smooth {name}", "smooth", {}),
    "ranges": Step("ranges {name} {source}/ranges.geojson", "apply_ranges", {"ranges": "{source}/ranges.geojson"}),
    "events": Step("events {name} --run good", "events", {"run": "good", "out": "{out}/events.csv"}),
    "tables": Step("tables {name} {out}/tables --run good", "survey_tables", {"run": "good", "out": "{out}/tables"}),
    "predict": Step("predict {name} --model demo-aps --imgsz 32", "predict", {"models": ["demo-aps"], "imgsz": 32}),
    "runs": Step("runs {name}", "list_runs", {}),
    "rename-run": Step("rename-run {name} weak old", "rename_run", {"run": "weak", "new": "old"}),
    "delete-run": Step("delete-run {name} old --yes", "delete_run", {"run": "old"}, form={"sure": True}),
    "relocate": Step("relocate {name} {source}-moved", "relocate", {"new_root": "{source}-moved"}),
}

ON_NETWORKS = {
    "explain": Step("explain {name} --run aps --tag hard", "explain", {"runs": ["aps"], "tag": "hard"}),
    "models": Step("models", "list_models", {}, None),
    "train": training("train", "--weights demo-aps", weights="demo-aps"),
    "prune": training("prune", f"--weights {TRAINED} --sparse-epochs 1", weights=TRAINED, sparse_epochs=1),
    "ablate": training(
        "ablate", "--family aps --variant yolo11n --variant aps", family="aps", variants=["yolo11n", "aps"]
    ),
    "deploy": Step("deploy demo-aps {out}/deployed", "deploy", {"model": "demo-aps", "out": "{out}/deployed"}, None),
}
"""Their time is the network's, so they run on the smallest survey only."""
