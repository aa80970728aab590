"""Each number in a panel is the size of the view that a click on it gives."""

from dataclasses import replace

import pytest

import wildfo
from wildfo import store
from wildfo.records import Box, ImageRecord, Prediction, RunInfo, Species
from wildfo.store import appearance

PANELS = ("survey", "compare", "curate", "repeats")


def counted_marks(answer):
    """What each whole number on a page shows, with that number."""
    for part in answer.parts():
        if "show" in (part.get("on") or {}) and part.get("text", "").isdigit():
            yield part["on"]["show"], int(part["text"])


def heat(answer, title):
    matrix = next(part for part in answer.section(title).parts() if part.get("type") == "matrix")
    for row, counts in zip(matrix["down"], matrix["counts"], strict=True):
        for column, count in zip(matrix["across"], counts, strict=True):
            if count:
                yield (
                    {
                        key: value
                        for head in (row, column)
                        for key, value in (head.get("key") or head["on"]["show"]).items()
                    },
                    count,
                )


def test_survey_counts_are_those_of_their_images(plugin, worked):
    answer = plugin.panel("survey", worked)
    marks = [
        *counted_marks(answer),
        *list(heat(answer, "Deployments"))[::12],
        *list(heat(answer, "Daily activity"))[::8],
    ]
    assert {key for which, _ in marks for key in which} >= {"state", "species", "deployment", "period", "hour"}
    for which, count in marks:
        assert len(plugin.click("survey", worked, which)) == count, which
    sites = [part for part in answer.section("Sites").parts() if "x" in part and "on" in part]
    assert {
        site["text"]: len(plugin.click("survey", worked, site["on"]["show"])) for site in sites
    } == worked.count_values("site")


def test_survey_keeps_the_five_states_apart_and_names_stay_text(plugin, dataset_name):
    dataset = store.open_dataset(dataset_name, create=True)
    store.register_run(dataset, RunInfo("run", ("$x",)))
    place = (0.1, 0.1, 0.2, 0.2)
    store.insert(
        dataset,
        [
            ImageRecord(
                "/boxed", site="$site", boxes=[Box("a.b", place)], runs={"run": Prediction((Box("$x", place, 0.9),))}
            ),
            ImageRecord("/blank", boxes=[]),
            ImageRecord("/species", species=[Species("<b>Taï</b>")]),
            ImageRecord("/found", runs={"run": Prediction((Box("$x", place, 0.9),))}),
            ImageRecord("/suppressed", runs={"run": Prediction((Box("$x", place, 0.9, suppressed=("repeat",)),))}),
            ImageRecord("/failed", runs={"run": Prediction(error="truncated")}),
        ],
    )
    answer = plugin.panel("survey", dataset)
    tiles = {part["label"]: int(part["text"]) for part in answer.parts() if "label" in part and "text" in part}
    assert tiles == {
        **{"images": 6, "boxed": 1, "confirmed blank": 1, "species, no boxes": 1, "unlabelled": 3},
        **{"processed": 3, "not processed": 2, "failed": 1},
    }
    for which, count in counted_marks(answer):
        assert len(plugin.click("survey", dataset, which)) == count, which
    shown = {
        name: plugin.click("survey", dataset, {"species": name}).values("filepath")
        for name in ("a.b", "$x", "<b>Taï</b>")
    }
    assert shown == {"a.b": ["/boxed"], "$x": ["/found"], "<b>Taï</b>": ["/species"]}


def test_survey_shows_its_last_counts_at_once_and_asks_for_new_ones(plugin, dataset):
    assert plugin.panel("survey", dataset, "on_load").page["outdated"]
    before = list(counted_marks(plugin.panel("survey", dataset)))
    assert "outdated" not in plugin.panel("survey", dataset, "on_load").page
    wildfo.review(dataset, dataset.exists("ground_truth", False).first().id, "blank")
    stale = plugin.panel("survey", dataset, "on_load")
    assert stale.page["outdated"] and list(counted_marks(stale)) == before
    assert list(counted_marks(plugin.panel("survey", dataset))) != before


def test_a_reset_clock_does_not_squash_the_timeline(plugin, dataset):
    name = dataset.first().deployment
    before = plugin.panel("survey", dataset).section("Deployments").page["about"]
    wildfo.correct_clock(dataset, name, first_photo="2000-01-01 00:00")
    store.DEPLOYMENTS.write(dataset, {name: replace(store.DEPLOYMENTS.read(dataset)[name], clock_warning="reset")})
    answer = plugin.panel("survey", dataset)
    assert answer.section("Deployments").page["about"] == before
    assert "Correct the clock" in answer.words
    assert ({"deployment": name, "period": -1}, dataset.count_values("deployment")[name]) in heat(answer, "Deployments")


@pytest.mark.parametrize("panel", PANELS)
def test_a_panel_says_what_to_do_first(plugin, dataset_name, panel):
    assert "Import" in plugin.panel(panel, None).words
    store.insert(dataset := store.open_dataset(dataset_name, create=True), [ImageRecord("/a.jpg")])
    assert "Predict" in plugin.panel(panel, dataset).words


def test_survey_leads_through_the_loop(plugin, dataset, tmp_path):
    def advice():
        return plugin.panel("survey", dataset).page["blocks"][0]["blocks"][0]["label"]

    assert advice() == "Evaluate"
    wildfo.evaluate(dataset, "sharp")
    assert advice() == "Mine"
    picks = wildfo.mine(dataset, budget=2).picks
    assert advice() == "Review"
    for pick in picks:
        wildfo.review(dataset, pick.id, "keep")
    assert advice() == "Split"
    wildfo.split(dataset, near_duplicates=False)
    assert advice() == "Export for training"
    wildfo.export(dataset, tmp_path / "out", media="link", near_duplicates=False)
    assert advice() == "Train"

    curate = plugin.panel("curate", dataset)
    assert "Shared between splits" in curate.words  # Two sites cannot fill three splits.
    for which, count in counted_marks(curate):
        assert len(plugin.click("curate", dataset, which)) == count, which
    assert any("round" in which for which, _ in counted_marks(curate))


def test_confusion_cells_lead_to_their_images(plugin, worked):
    cells = list(heat(plugin.panel("compare", worked, state={"side": "blunt"}), "Confusion"))
    which, count = next(cell for cell in cells if (cell[0]["true"], cell[0]["predicted"]) == ("fox", "deer"))
    foxes = worked.match({"ground_truth.detections.label": "fox"})
    assert count == foxes.count_values("ground_truth.detections.label")["fox"]
    assert set(plugin.click("compare", worked, which).values("id")) == set(foxes.values("id"))


def test_every_kind_of_mark_in_compare_gives_a_view(plugin, worked):
    shows = [part["on"]["show"] for part in plugin.panel("compare", worked).parts() if "show" in (part.get("on") or {})]
    kinds = {(tuple(which), which.get("outcome")): which for which in shows}
    sizes = [len(plugin.click("compare", worked, which)) for which in kinds.values()]
    assert len(kinds) > 12 and 0 in sizes and sizes[0] == len(worked.exists("ground_truth"))


def test_the_threshold_changes_figures_and_images(plugin, worked):
    which = {"key": "eval_sharp", "outcome": "fp"}
    assert set(plugin.click("compare", worked, which).values("site")) == {"upland"}
    assert len(plugin.click("compare", worked, which, {"conf": 0.65})) == 0
    for conf, perfect in ((None, False), (0.65, True)):
        cells = plugin.panel("compare", worked, state={"conf": conf}).section("Runs").parts()
        assert next(cell["value"] == 1 for cell in cells if cell.get("title") == "false alarms of sharp") is perfect


def test_runs_disagree_on_foxes_and_the_rock(plugin, worked):
    expected = worked.match({"$or": [{"sharp.detections.label": "fox"}, {"site": "upland"}]})
    assert set(plugin.click("compare", worked, {"disagree": ["blunt", "sharp"]}).values("id")) == set(
        expected.values("id")
    )


def test_an_edit_makes_compare_stale_until_one_click(plugin, dataset):
    wildfo.evaluate(dataset, "sharp")
    assert "have changed" not in plugin.panel("compare", dataset).words
    wildfo.review(dataset, dataset.match({"ground_truth.detections.label": "fox"}).first().id, "species", label="deer")
    notice = plugin.panel("compare", dataset).page["blocks"][0]
    assert "have changed" in notice["text"]
    action = notice["blocks"][0]["on"]
    plugin.done(action["execute"].rpartition("/")[2], dataset, action["params"])
    assert "have changed" not in plugin.panel("compare", dataset).words


def test_curate_counts_are_those_of_their_images(plugin, worked):
    answer = plugin.panel("curate", worked)
    marks = [mark for mark in counted_marks(answer) if mark[1]]
    assert {key for which, _ in marks for key in which} == {"queue", "reviewed", "reason", "species", "site"}
    for which, count in marks:
        assert len(plugin.click("curate", worked, which)) == count, which


def test_each_repeat_is_shown_once_and_suppressed_only_when_confirmed(plugin, dataset):
    suppressed = dataset.match({"sharp.detections.suppressed": "repeat"})
    plugin.done("find_repeats", dataset, {"run": ["sharp"]})
    cards = [part for part in plugin.panel("repeats", dataset).parts() if part.get("type") == "crops"]
    assert [card["title"] for card in cards].count("boar at upland") == 1 and cards[0]["title"] == "boar at upland"
    assert cards[0]["crops"] and len(suppressed) == 0
    group, upland = cards[0]["on"]["show"]["group"], dataset.count_values("site")["upland"]
    assert len(plugin.click("repeats", dataset, {"group": group})) == upland
    assert "Restore" in plugin.panel("repeats", dataset, "on_switch", params={"group": group, "suppress": True}).words
    assert len(suppressed) == upland
    plugin.panel("repeats", dataset, "on_switch", params={"group": group, "suppress": False})
    assert len(suppressed) == 0


def test_a_panel_that_fails_says_why(plugin, dataset, monkeypatch):
    monkeypatch.setattr(appearance, "colours", lambda dataset: 1 / 0)
    answer = plugin.run("wildfo_survey", dataset, {"panel_id": "panel", "__method__": "on_refresh"})
    assert "ZeroDivisionError" in answer.words and "Try again" in answer.words
