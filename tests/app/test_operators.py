"""Every operator, through FiftyOne's loader and executor."""

import inspect
import json
import shutil
import threading
import time
from datetime import timedelta

import pytest
import yaml
from pymongo.errors import AutoReconnect

import wildfo
from wildfo import files, progress, store
from wildfo.demo.survey import ROCK_SITE, write_training_set
from wildfo.records import Species
from wildfo.store import documents

MANIFEST = yaml.safe_load(files.bundled("fiftyone.yml").read_text())
STEPS = [name for name in MANIFEST["operators"] if name not in ("review", "menu", "stop_job")]


def path(where):
    return {"absolute_path": str(where)}


def test_the_manifest_lists_what_is_registered_and_the_menu_offers_it(plugin, worked):
    from fiftyone.operators.registry import OperatorRegistry

    registry = OperatorRegistry()
    assert registry.list_errors() == [] and registry.operator_exists("@voxel51/operators/clone_selected_samples")
    ours = {each.name for each in registry.list_operators() if each.plugin_name == plugin.name}
    assert ours == {*MANIFEST["operators"], *MANIFEST["panels"]}
    menu = plugin.start("menu", worked).result
    entries = [*menu["loop"], *(entry for _, entries in menu["groups"] for entry in entries)]
    assert {entry["on"].get("prompt", "review").rpartition("/")[2] for entry in entries} == {*STEPS, "review"}
    assert dict(menu["thresholds"]) == {"blunt": 0.25, "sharp": 0.25}


@pytest.mark.parametrize("step", STEPS)
def test_a_form_opens_anywhere_and_asks_only_for_arguments_of_its_verb(plugin, worked, step):
    from fiftyone.operators import ExecutionContext, get_operator

    assert "unexpectedly" not in plugin.problems(step, None)
    assert "unexpectedly" not in plugin.problems(step, worked, {"more": True, "deployment": ROCK_SITE})
    if not hasattr(wildfo, step):
        return
    # Any value will do: a field that is no argument must not be passed on.
    params = {"more": True, "deployment": ROCK_SITE}
    for name, field in plugin.form(step, worked, params).items():
        kind = field["type"]
        filled = {"Number": 1, "Boolean": True, "String": "x", "List": ["x"], "Enum": kind.get("values", [None])[0]}
        params.setdefault(name, field["default"] or filled.get(kind["name"]))
    form = get_operator(f"{plugin.name}/{step}")._form(
        ExecutionContext({"dataset_name": worked.name, "params": params})
    )
    inspect.signature(getattr(wildfo, step)).bind_partial(*form.target, **form.options)


def test_messages_name_the_forms_fields_and_not_options_of_the_command_line(plugin, dataset, tmp_path):
    (table := tmp_path / "labels.csv").write_text("file,species,date,time\nabsent.jpg,fox,01/02/2024,12:00\n")
    params = {"kind": "file", "source": path(table)}
    assert "Say which with “More options” > “Dates in tables”" in plugin.run("import_source", dataset, params).words
    words = plugin.done("import_source", dataset, {**params, "more": True, "dates": "day first"}).words
    assert "import again with “Images' folder”" in words and "--" not in words
    wildfo.split(dataset)
    assert "(“Only images tagged” val or" in plugin.done("mine", dataset).words  # In a table's cell.


@pytest.mark.parametrize(
    ("step", "params", "reason"),
    [
        ("import_source", {"source": path("/no/such/card")}, "There is nothing at /no/such/card"),
        ("import_source", {"source": path("card")}, "Give the whole path"),
        ("import_source", {"source": path("/"), "dataset": "???"}, "cannot name a dataset"),
        ("predict", {"models": ["best.pt"]}, "neither a known detector"),
        ("mine", {"save_as": "train"}, "is a split"),
        ("export", {"out": "/"}, "is in use"),
        ("export", {"more": True, "rename": "fox"}, "Write pairs"),
        ("rename_run", {"run": "sharp", "new": "blunt"}, "already has a field"),
        ("delete_run", {"run": "sharp"}, "Tick the box"),
        ("accept_proposals", {}, "no proposals yet"),
        ("ignore_zones", {"deployment": ROCK_SITE, "corners": "0,0 1,1"}, "corners"),
        ("edit_deployment", {"deployment": ROCK_SITE, "outages": "2025-09-03"}, "its start"),
    ],
)
def test_a_form_says_what_is_wrong_and_cannot_be_sent(plugin, worked, step, params, reason):
    assert reason in plugin.problems(step, worked, params)
    with pytest.raises(Exception, match="Validation error"):
        plugin.run(step, worked, params)


def test_without_a_dataset_or_a_run_a_form_says_what_to_do(plugin, dataset_name):
    assert "Open a dataset first" in plugin.problems("predict", None)
    assert "no run yet" in plugin.problems("evaluate", store.open_dataset(dataset_name, create=True))


def test_a_step_works_on_the_selection_the_view_or_the_dataset(plugin, worked):
    def images(params=None, **context):
        answer = plugin.done("list_deployments", worked, params, **context)
        table = next(part for part in answer.parts() if part.get("type") == "table")
        return sum(int(row[table["columns"].index("images")]["text"]) for row in table["rows"])

    upland, first = worked.match({"site": ROCK_SITE}), worked.first()
    sequences = worked.load_saved_view("sequences")
    site_filter = {"site": {"values": [ROCK_SITE], "exclude": False}}
    assert images() == images({"images": "dataset"}, view=upland) == images(view=sequences) == len(worked)
    assert images(view=upland) == len(upland) < len(worked)
    assert images(selected=[first.id]) == 1
    tile = sequences.first()
    assert images(view=sequences, selected=[tile.id]) == len(worked.match({"sequence": tile.sequence})) > 1
    animals = worked.load_saved_view("animals")
    assert images(view=animals, view_name="animals", filters=site_filter) == len(animals.match({"site": ROCK_SITE}))


@pytest.mark.parametrize(
    ("error", "words"),
    [(wildfo.WildfoError("No <b>luck</b>."), "No <b>luck</b>."), (KeyError("odd"), "failed unexpectedly (KeyError")],
)
def test_a_failure_ends_the_progress_with_a_message(plugin, worked, monkeypatch, error, words):
    def failing(target):
        progress.report("Half way", 1, 2)
        raise error

    monkeypatch.setattr(wildfo, "list_rounds", failing, raising=False)
    answer = plugin.run("list_rounds", worked)
    assert answer.page["outcome"] == "failed" and words in answer.words


@pytest.mark.parametrize("stopped", [False, True])
def test_a_job_outlives_its_tab_and_the_panels_follow_it(plugin, worked, monkeypatch, stopped):
    released, real = threading.Event(), wildfo.list_rounds

    def slow(target):
        while not released.wait(0.02):
            progress.report("Waiting", 1, 3)
        return real(target)

    monkeypatch.setattr(wildfo, "list_rounds", slow, raising=False)
    stream = plugin.start("list_rounds", worked).result
    assert any("Waiting" in message.to_json_line() for message in stream)
    stream.close()  # As when the tab is closed.
    running = plugin.panel("curate", worked)
    assert running.page["jobs"] == 1
    if stopped:
        stop = next(part["on"] for part in running.parts() if part.get("label") == "Stop")
        plugin.run("stop_job", worked, stop["params"])
    else:
        released.set()
    deadline = time.monotonic() + 60
    while (answer := plugin.panel("curate", worked)).page["jobs"] and time.monotonic() < deadline:
        time.sleep(0.1)
    released.set()
    latest = answer.section("Recent jobs").page["blocks"][0]
    assert latest["title"] == f"List rounds: {'failed' if stopped else 'done'}"
    assert ("Stopped" in answer.words) is stopped


def test_a_job_that_the_database_failed_does_not_run_for_ever(plugin, worked):
    def away(*_, **__):
        raise AutoReconnect("connection closed")

    def failing(target):
        patch.setattr("fiftyone.operators.store.ExecutionStore.set", away)
        progress.report("Writing")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wildfo, "list_rounds", failing, raising=False)
        assert "The database has stopped" in plugin.run("list_rounds", worked).words
    answer = plugin.panel("curate", worked)
    assert not answer.page["jobs"] and "while the database was away" in answer.words


def test_a_scheduled_job_runs_in_the_worker_or_fails_there_with_its_reason(plugin, dataset, tmp_path):
    from fiftyone.operators.delegated import DelegatedOperationService

    view, service = dataset.match({"site": ROCK_SITE}), DelegatedOperationService()
    queued = [
        plugin.start("mine", dataset, {"budget": 3}, view=view, request_delegation=True),
        plugin.start("split", dataset, {"ratio": "much"}, request_delegation=True),
    ]
    assert "Mine: scheduled" in plugin.panel("curate", dataset).words and "hard" not in dataset.distinct("tags")
    for each in queued:
        service.execute_operation(service.get(each.result["id"]))
    assert [service.get(each.result["id"]).run_state for each in queued] == ["completed", "failed"]
    assert dataset.match_tags("hard").values("site") == [ROCK_SITE] * 3
    assert "much" in plugin.panel("curate", dataset).page["blocks"][0]["text"]


def test_cards(plugin, survey, dataset_name, tmp_path):
    card = tmp_path / "card"
    (card / "north").mkdir(parents=True)
    for record in survey.records[:3]:
        shutil.copy(record.filepath, card / "north")
    opened = plugin.done("import_source", None, {"source": path(f' "{card}" '), "dataset": dataset_name})
    assert opened.last(f"{plugin.name}/act")["dataset"] == dataset_name
    dataset = store.open_dataset(dataset_name)
    taken = dataset.values("captured_at")

    edits = {"latitude": 47.5, "longitude": 11, "outages": "2025-01-01 to 2025-01-03; 2025-02-01 08:00 to 2025-02-02"}
    plugin.done("edit_deployment", dataset, {"deployment": "north", "start": "2024-12-01", **edits})
    stored = store.DEPLOYMENTS.read(dataset)["north"]
    assert stored.location == (47.5, 11) and len(stored.outages) == 2

    plugin.done("correct_clock", dataset, {"deployment": "north", "way": "shift", "shift": "+1h"})
    assert dataset.values("captured_at") == [each + timedelta(hours=1) for each in taken]
    plugin.done("correct_clock", dataset, {"deployment": "north", "way": "undo"})
    assert dataset.values("captured_at") == taken

    card.rename(tmp_path / "moved")
    plugin.done("relocate", dataset, {"new_root": path(tmp_path / "moved")})
    assert all("moved" in each for each in dataset.values("filepath"))


def test_runs_and_scores(plugin, dataset, tmp_path):
    assert "blunt" in plugin.done("list_runs", dataset).words
    assert "wrong species" in plugin.done("diagnose", dataset, {"runs": ["blunt"]}).words
    assert "Paired differences" in plugin.done("compare", dataset, {"more": True, "resamples": 200}).words
    plugin.done("report", dataset, {"out": str(tmp_path / "report.html"), "more": True, "pictures": False})
    assert "sharp" in (tmp_path / "report.html").read_text()
    plugin.done("evaluate", dataset, {"runs": ["blunt"]})
    plugin.done("rename_run", dataset, {"run": "blunt", "new": "old one"})
    assert store.open_dataset(dataset.name).list_evaluations() == ["eval_old_one"]
    plugin.done("delete_run", dataset, {"run": "old_one", "sure": True})
    assert list(store.stored_runs(store.open_dataset(dataset.name))) == ["sharp"]


def test_labels_and_exports(plugin, dataset, tmp_path):
    unboxed = dataset.match({"ground_truth": None, "site": {"$ne": ROCK_SITE}, "sharp.detections.label": "fox"})
    ids = unboxed.values("id")
    store.update(dataset, ((each, {"species": documents.classifications([Species("fox")])}) for each in ids))
    assert plugin.done("propose", dataset, {"run": "sharp"}).last("set_view")
    plugin.done("accept_proposals", dataset, {"above": 0.8})
    assert dataset.select(ids).distinct("ground_truth.origin") == ["bulk"]

    plugin.done("split", dataset, {"ratio": "6:2:2", "more": True, "near_duplicates": False})
    assert "sites" in plugin.done("audit", dataset, {"near_duplicates": False}).words
    plugin.done("export", dataset, {"out": str(tmp_path / "yolo"), "more": True, "media": "link", "rename": "fox=dog"})
    assert "dog" in str(yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"])
    assert "yolo" in plugin.done("list_rounds", dataset).words
    about = {"contributors": "A Lab <lab@example.org>; B", "sampling_design": "targeted", "utc_offset": "+01:00"}
    package = {"format": "camtrap-dp", "out": str(tmp_path / "dp"), "more": True, "media": "none", **about}
    plugin.done("export", dataset, package)
    assert len(json.loads((tmp_path / "dp/datapackage.json").read_text())["contributors"]) == 2


def test_survey_steps(plugin, dataset, tmp_path):
    def suppressed():
        return dataset.distinct("sharp.detections.suppressed")

    plugin.done("ignore_zones", dataset, {"deployment": ROCK_SITE, "corners": "0,0 1,0 1,1 0,1"})
    assert suppressed() == ["ignore zone"]
    plugin.done("ignore_zones", dataset, {"deployment": ROCK_SITE, "way": "remove"})
    far = {"type": "Polygon", "coordinates": [[[-70, -5], [-60, -5], [-60, 5], [-70, -5]]]}
    feature = {"type": "Feature", "properties": {"species": "Vulpes vulpes"}, "geometry": far}
    (ranges := tmp_path / "ranges.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    plugin.done("apply_ranges", dataset, {"ranges": path(ranges), "names": "fox=Vulpes vulpes"})
    assert suppressed() == ["out of range"]
    plugin.done("apply_ranges", dataset, {"undo": True})
    assert suppressed() == []

    odd = dataset.load_saved_view("sequences").flatten().match({"sharp.detections.label": "deer"}).first()
    odd.sharp.detections[0].label, odd.sharp.detections[0].confidence = "fox", 0.3
    odd.save()
    plugin.done("smooth", dataset, {"run": ["sharp"]})
    assert dataset.distinct("sharp.detections.raw_label") == ["fox"]

    plugin.done("events", dataset, {"out": str(tmp_path / "events.csv"), "interval": 60})
    assert "deer" in (tmp_path / "events.csv").read_text()
    plugin.done("survey_tables", dataset, {"out": str(tmp_path / "tables"), "more": True, "first_day": "2025-09-10"})
    assert list((tmp_path / "tables").glob("*.csv"))


def test_networks(plugin, dataset, tmp_path):
    selected = dataset.limit(2).values("id")
    plugin.done("predict", dataset, {"models": ["mine=demo-aps"]}, selected=selected)
    plugin.done("explain", dataset, {"runs": ["mine"]}, selected=selected)
    assert store.open_dataset(dataset.name).exists("mine_heatmap").values("id") == selected
    assert "yolo11n" in plugin.done("list_models", None, {"variants": ["yolo11n"]}).words
    plugin.done("deploy", None, {"model": "demo-aps", "out": str(tmp_path / "field"), "formats": ["onnx"]})
    assert list((tmp_path / "field").glob("*.onnx"))


@pytest.mark.parametrize(
    ("step", "params"),
    [
        ("train", {"weights": "demo-aps"}),
        ("prune", {"weights": "demo-aps", "penalty": "magnitude", "sparse_epochs": 1}),
        ("ablate", {"family": "stock", "variants": ["yolov8n"]}),
    ],
)
def test_training(plugin, tmp_path, step, params):
    data = write_training_set(tmp_path / "data", images=24, seed=0)
    small = {"data": path(data), "out": str(tmp_path / "out"), "epochs": 1, "more": True, "imgsz": 64, "device": "cpu"}
    plugin.done(step, None, small | params)
    assert list((tmp_path / "out").rglob("*.pt"))
