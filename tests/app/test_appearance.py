"""The first look of a dataset."""

import fiftyone as fo

from wildfo import store
from wildfo.records import Box, ImageRecord, Prediction, RunInfo, Species
from wildfo.store import appearance

PLACE = (0.1, 0.1, 0.2, 0.2)


def found(label, confidence=0.9, **more):
    return {"run": Prediction((Box(label, PLACE, confidence, **more),))}


def tidied(name, records):
    dataset = store.open_dataset(name, create=True)
    store.register_run(dataset, RunInfo("run", ("bench", "dog", "person")))
    store.insert(dataset, records)
    appearance.tidy(dataset)
    return dataset


def test_saved_views_never_take_a_failure_or_a_label_for_a_blank(dataset_name):
    described = {
        "animals": [
            {"boxes": [Box("fox", PLACE)], "runs": {"run": Prediction()}},
            {"species": [Species("lynx")], "runs": {"run": Prediction()}},
            {"runs": found("dog")},
        ],
        "people": [{"species": [Species("Homo sapiens")]}, {"runs": found("person")}],
        "blanks": [
            {"boxes": [], "runs": found("dog")},
            {"species": []},
            {"runs": found("dog", 0.1)},
            {"runs": found("dog", suppressed=("repeat",))},
            {"runs": found("bench")},
        ],
        "failures": [{"media_error": "empty"}, {"runs": {"run": Prediction(error="truncated")}}],
    }
    records = [ImageRecord(f"/{view}", **values) for view, images in described.items() for values in images]
    dataset = tidied(dataset_name, [*records, ImageRecord("/not processed")])
    for view, images in described.items():
        assert dataset.load_saved_view(view).values("filepath") == [f"/{view}"] * len(images)


def test_a_dataset_opens_tidy(dataset_name):
    dataset = tidied(dataset_name, [ImageRecord("/a", boxes=[Box("fox", PLACE)])])
    store.register_run(dataset, RunInfo("second", ("lynx",)))
    appearance.tidy(dataset)
    dataset.reload()
    groups = {group.name: group.paths for group in dataset.app_config.sidebar_groups}
    assert groups["runs"] == ["run", "second"] and "site" in groups["survey"] and "run_error" in groups["files"]
    paths = [path for paths in groups.values() for path in paths]
    assert len(paths) == len(set(paths))
    assert len(set(appearance.colours(dataset).values())) == 4
    assert set(appearance.INDEXED) <= set(dataset.list_indexes())
    assert dataset.list_workspaces() == list(appearance.WORKSPACES)
    assert dataset.active_label_schemas == ["ground_truth"]
    assert {"fox", "lynx"} < set(classes := dataset.label_schemas["ground_truth"]["classes"]) and "bench" not in classes
    changed = dataset.last_modified_at
    appearance.tidy(dataset)
    assert dataset.last_modified_at == changed


def test_what_the_user_changed_stays(dataset_name):
    dataset = tidied(dataset_name, [ImageRecord("/a")])
    dataset.delete_saved_view("people")
    dataset.delete_workspace("Compare")
    dataset.save_view("animals", dataset.limit(7), overwrite=True)
    dataset.update_label_schema("ground_truth", dataset.label_schemas["ground_truth"] | {"classes": ["mine"]})
    dataset.app_config.color_scheme.fields = [{"path": "run", "fieldColor": "#123456"}]
    dataset.app_config.sidebar_groups = [fo.SidebarGroupDocument(name="mine", paths=["site", "run"])]
    dataset.save()
    store.register_run(dataset, RunInfo("second", ("lynx",)))
    appearance.tidy(dataset)
    dataset.reload()
    assert not dataset.has_saved_view("people") and not dataset.has_workspace("Compare")
    assert dataset.load_saved_view("animals") == dataset.limit(7)
    assert "second" in str(dataset.load_saved_view("blanks")._pipeline())
    assert dataset.label_schemas["ground_truth"]["classes"] == ["mine"]
    assert appearance.colours(dataset) == {"run": "#123456", "second": appearance.RUN_COLOURS[0]}
    assert dataset.app_config.sidebar_groups[0].paths == ["site", "run"]


def test_thousands_of_classes_and_fields_of_other_types_do_not_stop_it(dataset_name):
    dataset = store.open_dataset(dataset_name, create=True)
    store.register_run(dataset, RunInfo("classifier", tuple(f"species {number}" for number in range(3000))))
    store.insert(dataset, [ImageRecord("/a", species=[Species("species 999")])])
    appearance.tidy(dataset)
    assert "species 999" in dataset.label_schemas["ground_truth"]["classes"]
    other = fo.Dataset(f"{dataset_name}-other")
    other.add_sample(fo.Sample("/a.jpg", ground_truth=fo.Classification(label="fox"), species="fox", sequence=3))
    appearance.tidy(other)
    assert other.label_schemas == {} and other.has_workspace("Survey")


def test_a_dataset_made_without_wildfo_opens_too(plugin, dataset_name):
    dataset = fo.Dataset(dataset_name)
    box = fo.Detection(label="fox", bounding_box=list(PLACE), confidence=0.9)
    dataset.add_sample(fo.Sample("/a.jpg", theirs=fo.Detections(detections=[box])))
    appearance.tidy(dataset)
    assert len(dataset.load_saved_view("animals")) == 1
    assert "fox" in plugin.panel("survey", dataset).words
    params = {"sample": dataset.first().id, "decision": "accept"}
    plugin.panel("review", dataset, "on_decide", params=params, current_sample=params["sample"])
    assert dataset.first().ground_truth.detections[0].label == "fox"
