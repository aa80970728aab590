import pytest

import wildfo
from wildfo import store
from wildfo.curation import proposals
from wildfo.curation.proposals import MORE_BOXES, NO_BOX, SEVERAL_SPECIES, UNBOXED, UNLABELLED, VAGUE
from wildfo.records import REPEAT, Box, Origin, Species

LEFT, RIGHT = (0.1, 0.2, 0.2, 0.2), (0.6, 0.6, 0.2, 0.2)
ONE, TWO = [Box("animal", LEFT, 0.9)], [Box("animal", LEFT, 0.9), Box("animal", RIGHT, 0.6)]
FOX = [Species("fox")]
KINDS = {"animal": "animal", "dog": "animal", "person": "person"}


@pytest.mark.parametrize(
    ("species", "found", "names", "review"),
    [
        (FOX, TWO, ["fox", "fox"], ()),
        ([*FOX, Species("Fox", count=1)], TWO, ["Fox", "Fox"], ()),
        ([*FOX, Species("human")], [*ONE, Box("person", RIGHT, 0.8)], ["fox", "human"], ()),
        ([Species("fox", "sequence", 3)], ONE, ["fox"], ()),
        (FOX, [*ONE, Box("dog", LEFT, 0.5), Box("bench", RIGHT, 0.9), Box("animal", LEFT, 0.2)], ["fox"], ()),
        ([*FOX, Species("hare")], TWO, ["animal", "animal"], (SEVERAL_SPECIES,)),
        ([Species("fox", count=2)], ONE, ["fox"], (UNBOXED,)),
        (FOX, [*ONE, Box("animal", RIGHT, 0.2)], ["fox"], (UNBOXED,)),
        ([Species("fox", count=1)], TWO, ["fox", "fox"], (MORE_BOXES,)),
        (FOX, [*ONE, Box("person", RIGHT, 0.8)], ["fox", "person"], (UNLABELLED,)),
        ([Species("fox", "sequence")], [], [], (NO_BOX,)),
        ([Species("Unknown")], ONE, ["Unknown"], (VAGUE,)),
    ],
)
def test_joining(species, found, names, review):
    made = proposals.propose(species, found, KINDS, 0.25)
    assert ([box.label for box in made.boxes], made.review) == (names, review)


def truth(dataset):
    records = store.records(store.select(dataset))
    return {each.id: ([box.label for box in each.boxes], each.origin) for each in records if each.boxes is not None}


def test_bulk_acceptance_takes_only_what_is_safe(photo, stored, cli):
    sure = photo(species=FOX, runs={"md": [*ONE, Box("animal", RIGHT, 0.9, suppressed=(REPEAT,))]})
    weak, held = photo(species=FOX, runs={"md": TWO}), photo(None, "val", species=FOX, runs={"md": ONE})
    waiting = photo(species=[Species("fox", count=2)], runs={"md": ONE})
    boxed, late = photo([Box("hare", LEFT)], species=FOX, runs={"md": ONE}), photo(species=FOX, runs={"md": ONE})
    dataset = stored(sure, weak, held, waiting, boxed, late, photo(species=FOX), photo(species=[], runs={"md": ONE}))

    made = cli("propose", dataset.name, "--json")
    assert (made["ready"], made["waiting"], sum(made["left_out"].values())) == (4, 1, 2)
    assert set(truth(dataset)) == {boxed.id} and dataset[sure.id].proposals.origin == "model"
    assert dataset.load_saved_view(made["view"]).values("id") == [waiting.id]
    assert list(store.stored_runs(dataset)) == ["md"]

    store.update(dataset, [(late.id, {"ground_truth": store.documents.detections([], Origin.PERSON)})])
    assert "never counts as checked" in cli("accept", dataset.name, "--above", 0.8)
    assert truth(dataset) == {
        sure.id: (["fox"], Origin.BULK),
        boxed.id: (["hare"], Origin.IMPORTED),
        late.id: ([], Origin.PERSON),
    }
    assert dataset[sure.id].ground_truth.detections[0].confidence is None
    assert wildfo.accept_proposals(dataset, above=0.8).accepted == 0


def test_single_acceptance_keeps_a_persons_edits(photo, stored, cli):
    mixed = photo(None, "val", species=[*FOX, Species("hare")], runs={"md": TWO})
    nothing = photo(species=FOX, runs={"md": []})
    dataset = stored(mixed, nothing)
    wildfo.propose(dataset)
    assert wildfo.accept_proposals(dataset, [mixed.id, nothing.id]).accepted == 0

    sample = dataset[mixed.id]
    sample.proposals.detections[0].label = "hare"
    sample.save()
    assert wildfo.propose(dataset).waiting == 0
    cli("accept", dataset.name, "--id", mixed.id, "--label", "fox")
    assert truth(dataset) == {mixed.id: (["hare", "fox"], Origin.ACCEPTED)}
    assert wildfo.propose(dataset, redo=True).waiting == 1
    assert "No image here has the id" in cli("accept", dataset.name, "--id", "IMG_1.JPG", status=1)
    cli("accept", dataset.name, status=2)
    cli("accept", dataset.name, "--above", 80, status=2)
