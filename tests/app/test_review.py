"""Decisions, their origin, and the way back."""

import fiftyone as fo
import pytest

import wildfo
from wildfo import UsageError, WildfoError, store
from wildfo.records import Box, ImageRecord, Origin, Prediction, RunInfo, Species
from wildfo.store import proposals

LEFT, RIGHT = (0.1, 0.1, 0.2, 0.2), (0.6, 0.5, 0.3, 0.3)
FOUND = Prediction((Box("fox", LEFT, 0.9), Box("person", RIGHT, 0.8), Box("deer", RIGHT, 0.1)))


@pytest.fixture
def images(dataset_name):
    """Stores records, each named by a keyword. Gives the dataset, their ids, and a way to read one back."""
    dataset = store.open_dataset(dataset_name, create=True)
    store.register_run(dataset, RunInfo("run", ("animal", "deer", "fox", "person")))

    class Images(dict):
        def add(self, **described):
            records = {name: ImageRecord(f"/{name}.jpg", **values) for name, values in described.items()}
            store.insert(dataset, records.values())
            self.update({name: record.id for name, record in records.items()})

        def decide(self, name, decision, **options):
            return wildfo.review(dataset, self[name], decision, **options)

        def read(self, name):
            return next(store.records(store.select(dataset).only([self[name]])))

        def boxes(self, name):
            return [(box.label, box.origin) for box in self.read(name).boxes]

    made = Images()
    made.dataset = dataset
    return made


def test_accepting_takes_only_the_boxes_that_count(images):
    rock = Box("deer", LEFT, 0.9, suppressed=("repeat",))
    images.add(a={"runs": {"run": Prediction((*FOUND.boxes, rock))}})
    assert str(images.decide("a", "accept")) == "Accepted 1 fox, 1 person from run."
    assert images.read("a").boxes == [
        Box("fox", LEFT, origin=Origin.ACCEPTED),
        Box("person", RIGHT, origin=Origin.ACCEPTED),
    ]
    sample = images.dataset.first()
    assert sample.reviewed_at and sample.ground_truth.origin == "accepted" and len(sample.run.detections) == 4


@pytest.mark.parametrize(
    ("values", "decision", "reason"),
    [
        ({}, "accept", "No run has processed"),
        ({"runs": {"run": Prediction(error="truncated")}}, "accept", "No run has processed"),
        ({"runs": {"run": Prediction()}, "boxes": [Box("fox", LEFT)]}, "accept", "found nothing"),
        ({"runs": {"run": Prediction((Box("animal", LEFT, 0.9),))}}, "accept", "Name the species"),
        ({"media_error": "missing"}, "blank", "cannot be reviewed"),
        ({}, "keep", "no labels to keep"),
    ],
)
def test_a_decision_that_makes_no_sense_changes_nothing(images, values, decision, reason):
    images.add(a=values, other={"boxes": [Box("deer", LEFT)]})
    before = images.read("a")
    with pytest.raises(WildfoError, match=reason):
        images.decide("a", decision)
    assert images.read("a") == before


def test_bad_arguments_are_named(images):
    images.add(a={})
    for decision, options in (("maybe", {}), ("species", {"label": " "}), ("blank", {"label": "fox"})):
        with pytest.raises(UsageError):
            images.decide("a", decision, **options)
    with pytest.raises(WildfoError, match="no image with the id"):
        wildfo.review(images.dataset, "$gt", "blank")


def test_an_animal_box_takes_the_images_only_species(images):
    images.add(a={"species": [Species("lynx")], "runs": {"run": Prediction((Box("animal", LEFT, 0.9),))}})
    images.decide("a", "accept")
    assert images.boxes("a") == [("lynx", Origin.ACCEPTED)]


def test_an_open_proposal_goes_before_the_run(images):
    images.add(a={"runs": {"run": FOUND}})
    proposals.save(images.dataset, [proposals.Pending(images["a"], (Box("lynx", RIGHT, 0.3),), (), 0.3, "run")])
    images.decide("a", "accept")
    assert images.boxes("a") == [("lynx", Origin.ACCEPTED)] and images.dataset.first().proposals is None
    wildfo.undo_review(images.dataset)
    assert images.read("a").boxes is None and images.dataset.first().proposals.detections[0].label == "lynx"


def test_a_species_renames_the_animals_and_spares_people(images):
    truth = [Box("deer", LEFT, crowd=True), Box("person", RIGHT)]
    images.add(boxed={"boxes": truth, "species": [Species("deer")]}, found={"runs": {"run": FOUND}}, bare={"boxes": []})
    ids = images.dataset.values("ground_truth.detections.id")[0]
    for name in images:
        images.decide(name, "species", label=" $a.b ")
    assert images.boxes("boxed") == [("$a.b", Origin.PERSON), ("person", Origin.IMPORTED)]
    assert images.read("boxed").boxes[0].crowd and images.dataset.values("ground_truth.detections.id")[0] == ids
    assert images.read("boxed").species is None
    assert images.boxes("found") == [("$a.b", Origin.PERSON), ("person", Origin.ACCEPTED)]
    # Present but not boxed: it must not train as background.
    assert (images.read("bare").boxes, images.read("bare").species) == (None, [Species("$a.b", origin=Origin.PERSON)])


def test_only_the_selected_boxes_are_renamed(images):
    images.add(a={"boxes": [Box("deer", LEFT), Box("deer", RIGHT)], "runs": {"run": FOUND}})
    sample = images.dataset.first()
    with pytest.raises(WildfoError, match="not those of ground_truth"):
        images.decide("a", "species", label="fox", box_ids=[sample.run.detections[0].id])
    images.decide("a", "species", label="fox", box_ids=[sample.ground_truth.detections[1].id])
    assert [label for label, _ in images.boxes("a")] == ["deer", "fox"]


def test_keeping_makes_bulk_labels_checked(images):
    images.add(a={"boxes": [Box("deer", LEFT)], "origin": Origin.BULK})
    images.decide("a", "keep")
    assert (images.read("a").origin, images.boxes("a")) == (Origin.PERSON, [("deer", Origin.ACCEPTED)])


@pytest.mark.parametrize(("decision", "names"), [("accept", ["fox", "person"]), ("blank", [])])
def test_a_sequence_gets_labels_of_the_sequence_and_keeps_its_own(images, decision, names):
    one = {"sequence": "s", "runs": {"run": FOUND}}
    spared = {
        "boxed": one | {"boxes": [Box("deer", LEFT)]},
        "named": one | {"species": [Species("deer")]},
        "broken": one | {"media_error": "empty"},
        "elsewhere": one | {"sequence": "t"},
    }
    images.add(seen=one, unseen=one, **spared)
    before = {name: images.read(name) for name in images}
    assert images.decide("seen", decision, sequence=True).sample_ids == [images["seen"], images["unseen"]]
    assert images.read("unseen").boxes is None
    assert images.read("unseen").species == [Species(name, "sequence", origin=Origin.PERSON) for name in names]
    assert all(images.read(name) == before[name] for name in spared)
    wildfo.undo_review(images.dataset)
    assert {name: images.read(name) for name in images} == before


def test_undo_goes_back_step_by_step_and_spares_later_edits(images):
    images.add(a={"boxes": [Box("deer", LEFT)], "runs": {"run": FOUND}}, b={"runs": {"run": FOUND}})
    before = images.read("a")
    images.decide("a", "species", label="fox")
    images.decide("a", "blank")
    images.decide("b", "accept")
    edited = images.dataset[images["b"]]
    edited.ground_truth.detections[0].label = "lynx"
    edited.save()
    assert "edited since: 1 image" in str(wildfo.undo_review(images.dataset))
    assert images.boxes("b")[0][0] == "lynx"
    wildfo.undo_review(images.dataset)
    wildfo.evaluate(images.dataset)  # Its marks are no edit.
    wildfo.undo_review(images.dataset)
    assert images.read("a") == before and images.dataset[images["a"]].reviewed_at is None
    with pytest.raises(WildfoError, match="no decision"):
        wildfo.undo_review(images.dataset)


def test_review_ungroups_a_grouped_view(plugin, worked):
    sequences = worked.load_saved_view("sequences")
    for selected, count in (([], len(worked)), ([sequences.first().id], 3)):
        action = plugin.run("review", worked, view=sequences, selected=selected).last(f"{plugin.name}/act")
        assert len(fo.DatasetView._build(worked, action["view"]).values("id")) == count


def test_the_panel_moves_through_the_view_and_past_what_has_left_it(plugin, images):
    one = {"runs": {"run": FOUND}}
    images.add(a=one | {"sequence": "s"}, b=one | {"sequence": "s"}, labelled={"boxes": []}, c=one, d=one)
    view = images.dataset.exists("ground_truth", False)

    def press(method, name, **params):
        params["sample"] = images[name]
        return plugin.panel(
            "review", images.dataset, method, params=params, view=view, current_sample=images[name]
        ).page

    assert plugin.run("review", images.dataset, view=view).last(f"{plugin.name}/act")["review"] == images["a"]
    assert press("on_load", "a")["position"] == [1, 4]
    assert press("on_decide", "a", decision="accept", sequence=True)["sample"] == images["c"]
    refused = press("on_decide", "c", decision="keep")
    assert (refused["sample"], refused["said"]["tone"]) == (images["c"], "warning")
    assert press("on_move", "c", step=-1)["sample"] == images["b"]
    assert "first image" in press("on_move", "b", step=-1)["said"]["text"]
    assert "last image" in press("on_decide", "d", decision="blank")["said"]["text"]
    press("on_undo", "d")
    undone = press("on_undo", "d")
    assert undone["sample"] == images["a"] and undone["changed"][0].get("ground_truth") is None
