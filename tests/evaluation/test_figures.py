import math
from random import Random

import numpy as np
import polars as pl
import pytest

from benchmarks import synthetic
from wildfo.evaluation.behind import images_behind
from wildfo.evaluation.bootstrap import Resampling, resampled_ap
from wildfo.evaluation.comparison import differences
from wildfo.evaluation.curves import sweep
from wildfo.evaluation.figures import NOTHING, measure
from wildfo.evaluation.ranking import Ranking
from wildfo.evaluation.thresholds import Goals
from wildfo.records import Box

HERE, NEAR, THERE = (0.1, 0.1, 0.2, 0.2), (0.2, 0.1, 0.2, 0.2), (0.6, 0.6, 0.02, 0.02)
FOX, HARE = Box("fox", HERE), Box("hare", HERE)


def fox(confidence, at=HERE):
    return Box("fox", at, confidence)


@pytest.fixture
def mixed(scored):
    """One image for each kind of outcome."""
    true = [[FOX], [HARE], [FOX], [], [Box("fox", THERE)], [FOX]]
    found = [[fox(0.9), fox(0.3)], [fox(0.8)], [fox(0.7, NEAR)], [fox(0.95, THERE)], [], [fox(0.1)]]
    return scored(true, found, site=list("AAABBB"), night=[True, False] * 3, seen=[True] * 3 + [False] * 3)


def test_counts_confusions_and_error_kinds(mixed):
    figures = measure("run", mixed, 0.25).figures
    assert (figures.tp, figures.fp, figures.fn, figures.precision, figures.recall) == (1, 4, 4, 0.2, 0.2)
    assert math.isnan(figures.classes["hare"].precision)
    assert figures.confusion.labels == ["fox", "hare", NOTHING]
    assert figures.confusion.matrix == [[1, 0, 3], [1, 0, 0], [3, 0, 0]]
    counts = {kind: each.count for kind, each in figures.errors.items()}
    assert counts == {"miss": 2, "wrong species": 1, "loose box": 1, "duplicate": 1, "background": 1}


@pytest.mark.parametrize(
    ("kind", "true", "found"),
    [
        ("miss", [[FOX], [FOX]], [[fox(0.5)], []]),
        ("wrong species", [[FOX], [HARE]], [[fox(0.5)], [fox(0.9), fox(0.8)]]),
        ("loose box", [[FOX], [FOX]], [[fox(0.5)], [fox(0.9, NEAR)]]),
        ("duplicate", [[FOX], [FOX]], [[fox(0.5)], [fox(0.9), fox(0.8)]]),
        ("background", [[FOX], []], [[fox(0.5)], [fox(0.9)]]),
    ],
)
def test_the_only_kind_of_error_costs_all_the_missing_ap(scored, kind, true, found):
    figures = measure("run", scored(true, found), 0.25).figures
    assert figures.map50 < 0.9
    costs = {name: each.ap_cost for name, each in figures.errors.items()}
    assert costs == pytest.approx(dict.fromkeys(costs, 0) | {kind: 1 - figures.map50})


def test_a_slice_scores_as_its_images_would_alone(mixed):
    whole = measure("run", mixed, 0.25).figures
    for dimension, name, keep in (
        ("site", "A", [1, 1, 1, 0, 0, 0]),
        ("light", "night", [1, 0, 1, 0, 1, 0]),
        ("training", "unseen sites", [0, 0, 0, 1, 1, 1]),
        ("crowding", "1 box", [1, 1, 1, 0, 1, 1]),
    ):
        part, alone = whole.slices[dimension][name], measure("run", mixed.on_images(np.array(keep, bool)), 0.25).figures
        assert (part.images, part.tp, part.fp, part.fn) == (alone.images, alone.tp, alone.fp, alone.fn)
        assert part.map50 == pytest.approx(alone.map50)
    small = whole.slices["size"]["small (under 0.3% of the frame)"]
    assert (small.boxes, small.fp, small.fn) == (1, 1, 1)


def test_overlapping_animals_are_a_slice(scored):
    figures = measure("run", scored([[FOX, Box("fox", NEAR)], [FOX]], [[fox(0.9)], [fox(0.9)]]), 0.25).figures
    assert [(part.boxes, part.recall) for part in figures.slices["overlap"].values()] == [(1, 1), (2, 0.5)]


@pytest.mark.parametrize(
    ("pick", "images"),
    [
        ({}, "012345"),
        ({"outcome": "tp"}, "0"),
        ({"outcome": "fn", "label": "fox"}, "245"),
        ({"outcome": "error"}, "120345"),
        ({"outcome": "miss"}, "45"),
        ({"outcome": "duplicate"}, "0"),
        ({"outcome": "fp", "within": ("site", "B")}, "3"),
        ({"within": ("light", "night")}, "024"),
        ({"confusion": ("hare", "fox")}, "1"),
        ({"confusion": (NOTHING, "fox")}, "023"),
        ({"outcome": "missed image"}, "45"),
        ({"outcome": "false alarm image"}, "3"),
        ({"label": "lynx"}, ""),
    ],
)
def test_the_images_behind_a_figure(mixed, pick, images):
    assert images_behind(mixed, 0.25, **pick) == list(images)


def test_animal_or_blank_needs_no_boxes(scored):
    here, somewhere = ([{"label": "fox", "level": level}] for level in ("image", "sequence"))
    person = [{"label": "human", "level": "image"}]
    species = [here, here, somewhere, somewhere, [], [], [], person]
    found = [[fox(0.9)], [fox(0.2)], [], [fox(0.6)], [fox(0.3)], [], [Box("person", HERE, 0.9)], [fox(0.1)]]
    scores = scored([None] * 8, found, species=species, sequence=list("aabbccde"))
    image, sequence = measure("run", scores, 0.25, goals=Goals(recall=1)).figures.screening.values()
    assert (image.animals, image.missed, image.blanks, image.false_alarms) == (2, 1, 3, 1)
    assert (image.saving_threshold, image.saved) == (0.2, 4 / 8)
    assert (sequence.animals, sequence.missed, sequence.blanks, sequence.false_alarms) == (2, 0, 2, 1)
    assert (sequence.saving_threshold, sequence.saved) == (0.6, 3 / 5)


def test_a_recommended_threshold_does_what_it_says_and_no_higher_one_does(scored):
    records = list(synthetic.records(150))
    scores = scored([each.boxes for each in records], [each.runs["good"].boxes for each in records])
    advice = measure("run", scores, 0.25, goals=Goals(recall=0.7, precision=0.95)).figures.thresholds["deer"]

    ranking = Ranking.of(scores, Resampling.of(scores.images))

    def at(threshold):
        return measure("run", scores, threshold, ranking=ranking).figures.classes["deer"]

    assert at(advice.for_recall.threshold).recall == advice.for_recall.recall >= 0.7
    assert at(advice.for_recall.threshold + 0.001).recall < 0.7
    assert at(advice.for_precision.threshold).precision == advice.for_precision.precision >= 0.95
    assert at(advice.best_f1.threshold).f1 >= max(at(threshold).f1 for threshold in (0.1, 0.3, 0.5))
    assert measure("run", scores, 0.25, goals=Goals(recall=1)).figures.thresholds["deer"].for_recall is None


def test_a_resample_scores_as_its_images_would(scored):
    records = list(synthetic.records(120, sites=12))

    def scores_of(some):
        return scored([e.boxes for e in some], [e.runs["weak"].boxes for e in some], site=[e.site for e in some])

    scores = scores_of(records)
    plan, deer = Resampling.of(scores.images), scores.classes.index("deer")
    fast = resampled_ap(scores, plan)[:, deer]
    for draw in range(3):
        again = scores_of(
            [each for each, n in zip(records, plan.weights[draw, plan.block], strict=True) for _ in range(int(n))]
        )
        exact = sweep(again).precision[:, again.classes.index("deer")]
        assert fast[:, draw] == pytest.approx([exact[0].mean(), exact.mean()], abs=0.015)


def test_intervals_cover_the_truth_when_sites_differ():
    """Each site has its own recall, around 0.7. Treating images as independent covers far too seldom."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(12), 60)
    images = pl.DataFrame({"site": site.astype(str), "sequence": [None] * len(site)}).cast(pl.String)
    plans, held = [Resampling.of(images), Resampling.of(images, "image")], []
    for _ in range(400):
        found = np.flatnonzero(rng.random(len(site)) < rng.beta(7, 3, 12)[site])
        spans = [plan.proportion(plan.tally(found)[0], plan.tally(np.arange(len(site)))[0]) for plan in plans]
        held.append([low <= 0.7 <= high for low, high in spans])
    by_site, by_image = np.mean(held, axis=0)
    assert 0.92 <= by_site <= 0.98
    assert by_image < 0.7


def test_a_perfect_score_on_few_boxes_is_not_certain(scored):
    low, high = measure("run", scored([[FOX]] * 5, [[fox(0.9)]] * 5), 0.25).figures.intervals["recall"]
    assert (round(low, 3), round(high, 3)) == (0.566, 1)  # Wilson's interval for 5 of 5.


@pytest.mark.parametrize(
    ("sequences", "lost", "verdict"), [(100, 0, "noise"), (100, 1, "noise"), (100, 10, "better"), (1, 10, "unknown")]
)
def test_pairing_sees_a_small_steady_gain_and_calls_the_rest_noise(scored, sequences, lost, verdict):
    rng = Random(0)
    found = [[fox(rng.random())] if number < 60 else [] for number in range(100)]
    runs = [
        measure(name, scored([[FOX]] * 100, boxes, sequence=[str(n % sequences) for n in range(100)]), 0.25)
        for name, boxes in (("a", found), ("b", [[]] * lost + found[lost:]))
    ]
    assert not runs[0].figures.intervals["map50"][0] > runs[1].figures.intervals["map50"][1]
    assert next(each for each in differences(runs) if each.metric == "map50").verdict == verdict
