from dataclasses import replace

import fiftyone as fo
import numpy as np
import pytest
from fiftyone import ViewField as F
from typer.testing import CliRunner

import wildfo
from wildfo import store
from wildfo.cli.main import app
from wildfo.records import Box, Origin, Prediction, Species
from wildfo.store import evaluation_marks, evaluations
from wildfo.store.datasets import samples
from wildfo.store.training_sets import set_aside
from wildfo.workflows import evaluations as listing
from wildfo.workflows.evaluations import images_behind, list_evaluations, open_evaluations, refresh_evaluation

HERE, THERE = (0.1, 0.1, 0.2, 0.2), (0.6, 0.6, 0.2, 0.2)
FOX, FOUND = Box("fox", HERE), Box("fox", HERE, 0.9)


def marks(dataset, key, run="good"):
    boxes = [f"{field}.detections.{key}{end}" for field in ("ground_truth", run) for end in ("", "_id", "_iou")]
    return dataset.values([f"{key}_tp", f"{key}_fp", f"{key}_fn", *boxes])


def states(dataset, **options):
    return {each.key: each.state for each in list_evaluations(dataset, **options).evaluations}


def with_animals(dataset):
    return dataset.match(F("ground_truth.detections").length() > 1)


def relabel(sample):
    sample.ground_truth.detections[0].label = "boar" if sample.ground_truth.detections[0].label == "deer" else "deer"
    sample.save()


def test_the_stored_evaluation_equals_fiftyones_own(survey):
    crowd = with_animals(survey).first()
    crowd.ground_truth.detections[0]["iscrowd"] = 1
    crowd.save()
    figures = wildfo.evaluate(survey, "good").runs["good"]
    shown = survey.filter_labels("good", F("confidence") >= 0.25, only_matches=False)
    stock, curves = (
        shown.evaluate_detections("good", eval_key="stock"),
        survey.evaluate_detections("good", compute_mAP=True),
    )
    ours = survey.load_evaluation_results("eval_good", cache=False)

    def rows(results):
        columns = (results.ytrue, results.ypred, results.ious, results.confs, results.ytrue_ids, results.ypred_ids)
        return sorted(zip(*columns, strict=True), key=lambda row: str(row[4:]))

    assert marks(survey, "eval_good") == marks(survey, "stock")
    assert rows(ours) == rows(stock)
    assert list(ours.classes) == list(curves.classes)
    for name in ("precision", "thresholds", "recall_sweep", "recall", "iou_threshs"):
        np.testing.assert_allclose(getattr(ours, name), getattr(curves, name), atol=1e-9)
    assert figures.map50_95 == pytest.approx(ours.mAP())
    view = survey.load_evaluation_view("eval_good")
    assert view.values("good.detections.id") == shown.values("good.detections.id")
    assert view.to_evaluation_patches("eval_good").count_values("type")["fp"] == figures.fp
    survey.delete_evaluation("eval_good")
    assert "eval_good" not in str(list(samples(survey).find()))


def test_only_boxed_and_blank_images_count_and_the_rest_is_said(stored, cli):
    dataset = stored(
        ([FOX], {"run": [FOUND]}),
        ([], {"run": [FOUND]}),
        (None, {"run": [FOUND]}),
        (None, {"run": [FOUND]}, {"species": [Species("fox")]}),
        ([FOX], {"run": [FOUND]}, {"origin": Origin.BULK}),
        ([FOX], {"run": Prediction(error="truncated file")}),
        ([FOX], {}),
    )
    result = cli("evaluate", dataset.name, "--json")["runs"]["run"]
    assert (result["images"], result["tp"], result["fp"], result["fn"]) == (2, 1, 1, 0)
    assert result["map50"] == result["map50_95"] == result["classes"]["fox"]["ap50"] == 1
    assert result["screening"]["image"]["animals"] == 2
    assert dataset.values("eval_run_fp") == [0, 1, None, None, None, None, None]
    assert (
        "1 unlabelled, 1 labelled without boxes, 1 boxed by a model and accepted unseen, 1 on which run failed, "
        "1 not processed by run"
    ) in cli("evaluate", dataset.name)


def test_any_detections_field_of_a_plain_dataset(dataset_name):
    def boxes(label):
        return fo.Detections(detections=[fo.Detection(label=label, bounding_box=list(HERE))])

    dataset = fo.Dataset(dataset_name)
    dataset.add_sample(fo.Sample("/none/a.jpg", ground_truth=boxes("Red Fox"), second_opinion=boxes("red_fox"), site=7))
    figures = wildfo.evaluate(dataset).runs["second_opinion"]
    assert figures.classes["Red Fox"].recall == 1
    assert "without a confidence" in figures.notes[0]
    assert dataset.first().second_opinion.detections[0].eval_second_opinion == "tp"


def test_what_cannot_be_scored_gets_a_message(stored, cli):
    dataset = stored(
        ([FOX], {"generic": [replace(FOUND, label="animal")], "other": [replace(FOUND, label="zebra")], "mute": []}),
        (None, {"generic": []}, {"tags": ["new"]}),
    )
    result = wildfo.evaluate(dataset)
    assert {run: each.map50 for run, each in result.runs.items()} == {"generic": 1, "mute": 0}
    assert "fox is scored as animal" in str(result)
    assert "other and the labels have no class in common" in str(result)
    assert "--any-animal" in cli("evaluate", dataset.name, "--run", "other", status=1)
    assert cli("evaluate", dataset.name, "--run", "other", "--any-animal", "--json")["runs"]["other"]["map50"] == 1
    assert "1 unlabelled" in cli("evaluate", dataset.name, "--tag", "new", status=1)
    assert "from 0 to 1" in cli("evaluate", dataset.name, "--conf", "25", status=2)


def test_all_blank_images_give_false_alarms_and_no_ap(stored, cli):
    dataset = stored(([], {"run": [FOUND], "mute": []}), ([], {"run": [], "mute": []}))
    result = cli("evaluate", dataset.name, "--json")["runs"]
    assert (result["run"]["map50"], result["run"]["screening"]["image"]["false_alarm_rate"]) == (None, 0.5)
    assert (result["mute"]["fp"], result["mute"]["classes"]) == (0, {})
    assert dataset.load_evaluation_results("eval_mute", cache=False).mAP() == -1
    assert "false alarms" in cli("diagnose", dataset.name)
    assert "mute" in cli("compare", dataset.name)


def test_only_the_same_scope_is_replaced(survey):
    survey.limit(30).tag_samples(["tp", "my set"])
    wildfo.evaluate(survey, "good")
    by_tag = wildfo.evaluate(survey, "good", tag="my set").keys["good"]
    clashing = wildfo.evaluate(survey, "good", tag="tp").keys["good"]
    by_view = wildfo.evaluate(survey.skip(50), "good").keys["good"]
    assert (by_tag, clashing) == ("eval_good_my_set", "eval_good_tp_2")
    assert [len(survey.load_evaluation_view(key)) for key in (by_tag, by_view)] == [30, 10]
    # A label filter hides no box, and one that keeps every image is the whole dataset.
    filtered = survey.filter_labels("ground_truth", F("label") == "deer", only_matches=False)
    figures = wildfo.evaluate(filtered, "good", conf=0.6).runs["good"]
    assert figures.boxes == survey.count("ground_truth.detections")
    assert len(survey.list_evaluations()) == len(survey.list_runs()) == 4
    assert survey.count("good.detections.eval_good") == figures.tp + figures.fp
    assert survey.filter_labels("good", F("eval_good").exists()).min("good.detections.confidence") >= 0.6
    relabel(with_animals(survey.limit(30)).first())
    assert (states(survey)[by_tag], states(survey)[by_view]) == ("stale", "current")
    assert refresh_evaluation(survey, by_view).runs["good"].images == 10


def test_flags_count_unless_raw_and_make_only_that_evaluation_stale(stored):
    rock, smoothed = Box("fox", THERE, 0.95), replace(FOUND, raw_label="hare")
    dataset = stored(([FOX], {"run": [rock, smoothed]}), ([FOX], {"run": [FOUND]}))
    assert wildfo.evaluate(dataset).runs["run"].fp == 1
    assert wildfo.evaluate(dataset, raw=True).runs["run"].fp == 2
    sample = dataset.first()
    sample.run.detections[0].suppressed = ["repeat"]
    sample.save()
    assert states(dataset) == {"eval_run": "stale", "eval_run_raw": "current"}
    assert refresh_evaluation(dataset, "eval_run").runs["run"].fp == 0
    assert dataset.values("run.detections.eval_run") == [[None, "tp"], ["tp"]]
    assert [dataset.load_evaluation_view(key).count("run.detections") for key in ("eval_run", "eval_run_raw")] == [2, 3]
    for both in (wildfo.compare(dataset, with_raw=True), open_evaluations(dataset)):
        assert {title: each.fp for title, each in both.runs.items()} == {"run": 0, "run (raw)": 2}


def test_edits_make_an_evaluation_stale_and_tags_do_not(survey, monkeypatch, cli):
    wildfo.evaluate(survey, "good", conf=0.4)
    survey.tag_samples("seen")
    survey.tag_labels("nice", "ground_truth")
    survey.set_values("hard_score", [1.0] * len(survey))
    monkeypatch.setattr(listing, "QUICK_IMAGES", 10)
    assert states(survey, quick=True) == {"eval_good": "unchecked"}
    assert states(survey) == states(survey, quick=True) == {"eval_good": "current"}
    monkeypatch.undo()

    one = with_animals(survey).limit(1)
    for edit in (
        lambda: relabel(one.first()),
        lambda: survey.delete_labels(ids=one.values("ground_truth.detections.id")[0][:1]),
        lambda: one.set_field("ground_truth.detections.label", "lynx").save(),
        lambda: one.clear_sample_field("ground_truth"),
        lambda: survey.delete_samples(survey.last()),
    ):
        edit()
        assert states(survey, quick=True) == {"eval_good": "stale"}
        assert refresh_evaluation(survey, "eval_good").runs["good"].threshold == 0.4
    assert cli("evaluations", survey.name, "--json")["evaluations"][0]["state"] == "current"
    refreshed = marks(survey, "eval_good")
    evaluations.delete_evaluation(survey, "eval_good")
    wildfo.evaluate(survey, "good", conf=0.4)
    assert marks(survey, "eval_good") == refreshed


def test_an_edit_during_evaluation_is_neither_lost_nor_marked(survey, monkeypatch):
    edited, tagged = with_animals(survey).limit(2)
    begin = evaluations.begin

    def edit_after_reading(*arguments):
        del edited.ground_truth.detections[0]
        edited.save()
        survey.select(tagged.id).tag_samples("seen")
        return begin(*arguments)

    kept = [box.id for box in edited.ground_truth.detections[1:]]
    monkeypatch.setattr(evaluations, "begin", edit_after_reading)
    assert "1 image changed while good was scored" in str(wildfo.evaluate(survey, "good"))
    assert survey.select(edited.id).values("ground_truth.detections.id") == [kept]
    assert "eval_good" not in str(samples(survey).find_one(edited._id))
    assert survey.exists("eval_good_tp", False).values("id") == [edited.id]
    assert survey[tagged.id].tags == ["seen"]
    assert states(survey) == {"eval_good": "stale"}
    monkeypatch.undo()
    refresh_evaluation(survey, "eval_good")
    assert survey.count("eval_good_tp") == len(survey)


def test_a_failed_write_or_a_second_job_ends_in_an_error(survey, monkeypatch):
    with store.exclusive(survey.name, "evaluating"), pytest.raises(wildfo.WildfoError, match="already evaluating"):
        wildfo.evaluate(survey, "good")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(evaluation_marks.Writer, "_write", full)
    with pytest.raises(wildfo.WildfoError, match="No space"):
        wildfo.evaluate(survey, "good")
    assert states(survey) == {"eval_good": "unfinished"}


@pytest.mark.parametrize("unprocessed", [0, 6])
def test_stored_evaluations_open_with_the_figures_of_a_fresh_comparison(survey, unprocessed):
    store.update(survey, [(image, {"weak": None}) for image in survey.values("id")[:unprocessed]])
    keys = list(wildfo.evaluate(survey).keys.values())
    for conf in (None, 0.5):
        opened, fresh = (
            each.as_json() for each in (open_evaluations(survey, conf=conf), wildfo.compare(survey, conf=conf))
        )
        assert opened["differences"] == fresh["differences"]
        assert opened["runs"]["good"] | {"notes": []} == fresh["runs"]["good"] | {"notes": []}
        assert fresh["runs"]["good"]["images"] == 60 - unprocessed
    wrong = survey.skip(unprocessed).match(F("eval_good_fp") > 0).values("id")
    assert sorted(images_behind(survey, "eval_good", outcome="fp", beside=keys)) == wrong


def test_evaluations_follow_a_clone_a_rename_and_a_delete(survey):
    before = wildfo.evaluate(survey).as_json()["runs"]["good"]
    dataset = survey.clone(f"{survey.name}-copy")
    marked = marks(dataset, "eval_good")
    wildfo.rename_run(dataset, "good", "best")
    assert states(dataset) == {"eval_best": "current", "eval_weak": "current"}
    assert open_evaluations(dataset).as_json()["runs"]["best"] | {"notes": []} == before | {"run": "best", "notes": []}
    assert marks(dataset, "eval_best", "best") == marked
    assert len(dataset.load_evaluation_view("eval_best")) == 60
    wildfo.delete_run(dataset, "best")
    assert (dataset.list_evaluations(), len(dataset.list_runs())) == (["eval_weak"], 1)
    assert "eval_best" not in str(list(samples(dataset).find()))


def test_renaming_leaves_unlabelled_and_unprocessed_images_as_they_were(stored):
    dataset = stored(([FOX], {"a": [FOUND]}), ([], {"a": []}), (None, {"a": [FOUND]}), ([FOX], {}))
    wildfo.evaluate(dataset)
    wildfo.rename_run(dataset, "a", "b")
    assert (len(dataset.exists("ground_truth")), len(dataset.exists("b"))) == (3, 3)
    dataset.rename_evaluation("eval_b", "mine")  # As the App does.
    assert wildfo.evaluate(dataset).runs["b"].images == 2


def test_one_unfit_run_does_not_stop_a_comparison(stored):
    found = {"good": [FOUND], "zebras": [Box("zebra", HERE, 0.9)]}
    dataset = stored(([FOX], found), ([FOX], {"good": []}), (None, {"new": [FOUND]}))
    result = wildfo.compare(dataset)
    assert {run: figures.images for run, figures in result.runs.items()} == {"good": 2}
    assert "Left out: zebras" in str(result) and "Left out: new" in str(result)
    with pytest.raises(wildfo.WildfoError, match="no class in common"):
        wildfo.compare(dataset, ["good", "zebras"])


def test_refresh_goes_on_after_an_evaluation_that_has_lost_its_images(stored):
    dataset = stored(([FOX], {"a": [FOUND]}, {"tags": ["x"]}), ([FOX], {"a": []}))
    wildfo.evaluate(dataset, tag="x")
    wildfo.evaluate(dataset)
    dataset.delete_samples(dataset.match_tags("x"))
    result = CliRunner().invoke(app, ["evaluations", dataset.name, "--refresh"])
    assert result.exit_code == 1 and "eval_a_x could not be refreshed" in result.stderr
    assert states(dataset) == {"eval_a_x": "stale", "eval_a": "current"}


def test_scoring_on_training_images_warns_and_slices_by_seen_sites(survey):
    survey.match(F("site") == "site003").tag_samples("train")
    trained_on = {"sites": ["site000"], "fingerprints": survey.limit(5).values("fingerprint")}
    run = replace(store.RUNS.read(survey)["good"], weights_hash="0" * 64, trained_on=trained_on)
    store.register_run(survey, set_aside(survey, run))
    result = wildfo.compare(survey)
    assert "good was trained on 5 of the 60 images" in str(result)
    assert "the train split holds 15 of the 60 images. If weak" in str(result)
    assert (
        result.runs["good"].slices["training"]["sites seen in training"]
        == result.runs["good"].slices["site"]["site000"]
    )


def test_compare_folds_every_run_if_one_needs_it(stored, cli):
    image = (
        [FOX, Box("hare", THERE)],
        {"named": [replace(FOUND, label="hare")], "generic": [replace(FOUND, label="animal")]},
    )
    dataset = stored(image, image, image)
    runs = cli("compare", dataset.name, "--json")["runs"]
    assert runs["named"]["classes"] == runs["generic"]["classes"]
    assert "within the noise" in cli("compare", dataset.name)
    assert "no site" in cli("compare", dataset.name, "--by", "site", status=1)
    assert "site, sequence, image" in cli("compare", dataset.name, "--by", "camera", status=2)


def test_diagnose_works_where_evaluate_has_no_boxes(stored, cli):
    dataset = stored((None, {"run": [FOUND]}, {"species": [Species("fox")]}), (None, {"run": []}, {"species": []}))
    assert "Diagnose works with species labels" in cli("evaluate", dataset.name, status=1)
    assert "saves 50% of the review" in cli("diagnose", dataset.name)
    assert "such as 0.95" in cli("diagnose", dataset.name, "--recall", "95", status=2)


def test_megadetector_on_ena24_scores_as_pycocotools_does(shared, dataset_name):
    folder = shared / "data" / "ena24"
    wildfo.import_source(folder / "metadata.json", dataset_name, media_root=folder / "images")
    wildfo.import_source(folder / "ena.md.4.1.0.json", dataset_name, media_root=folder / "images", as_run="md")
    classes = wildfo.evaluate(dataset_name).runs["md"].classes
    found = [getattr(classes[name], figure) for figure in ("ap50", "ap50_95") for name in ("animal", "vehicle")]
    assert found == pytest.approx([0.9550, 0.8550, 0.6431, 0.7101], abs=3e-4)
