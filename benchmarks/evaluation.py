"""Evaluate beside FiftyOne's `evaluate_detections`, on a synthetic survey, up to the stored evaluation.

python -m benchmarks.evaluation [--images 10000] [--peer-images N]
python -m benchmarks.evaluation --images 1000000 --peer-images 0      time and memory alone
python -m benchmarks.evaluation --coverage 400                        how often the intervals hold the truth
"""

import argparse
import resource
import sys

import numpy as np
import polars as pl

import wildfo
from benchmarks import harness, synthetic
from wildfo.boxes import Boxes
from wildfo.display import Table
from wildfo.evaluation.bootstrap import Resampling
from wildfo.evaluation.comparison import differences
from wildfo.evaluation.figures import Measured, measure
from wildfo.evaluation.scores import Scores, score
from wildfo.records import DEFAULT_THRESHOLD, ImageRecord

FIGURES = ("map50", "map50_95", "precision", "recall")


def speed(images: int, peer_images: int) -> None:
    from wildfo import store
    from wildfo.workflows.evaluations import images_behind, list_evaluations, open_evaluations, refresh_evaluation

    dataset, key = synthetic.fill("survey", images), "eval_good"
    evaluate, compare = wildfo.evaluate, wildfo.compare  # Loading the modules is no part of the time.
    seconds = {"evaluate one run": harness.timed(lambda: evaluate(dataset, "good"))}
    evaluate(dataset, "weak")

    def edit() -> None:
        sample = dataset.match({"ground_truth.detections.0": {"$exists": True}}).first()
        sample.ground_truth.detections[0].bounding_box[0] /= 2
        sample.save()

    for name, before, work in (
        ("open two evaluations", None, lambda: (list_evaluations(dataset, quick=True), open_evaluations(dataset))),
        ("open them at another threshold", None, lambda: open_evaluations(dataset, conf=0.5)),
        ("find the images behind a figure", None, lambda: images_behind(dataset, key, outcome="miss", label="fox")),
        ("notice an edit", edit, lambda: list_evaluations(dataset, quick=True)),
        ("refresh after it", None, lambda: refresh_evaluation(dataset, key)),
        ("evaluate at another threshold", None, lambda: evaluate(dataset, "good", conf=0.3)),
        ("compare two runs, 1,000 resamples", None, lambda: compare(dataset)),
    ):
        if before:
            before()
        seconds[name] = harness.timed(work)
    print(Table(f"\nwildfo on {images:,} synthetic images", ("", "seconds"), list(seconds.items())))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory: {peak / 1e9:.2f} GB", flush=True)
    if peer_images:
        store.open_dataset("survey").delete()
        beside_fiftyone(peer_images)


def beside_fiftyone(images: int) -> None:
    """Each gets a dataset of its own, with the same boxes."""
    results = {}

    def stock(name: str) -> None:
        dataset = datasets[name]
        results[name] = dataset.evaluate_detections("good", eval_key="stock", compute_mAP=True).mAP()

    def ours(name: str, conf: float | None) -> None:
        results[name] = wildfo.evaluate(datasets[name], conf=conf).runs["good"].map50_95

    contenders = {
        "wildfo": lambda name: ours(name, None),
        "wildfo, marking every box (--conf 0)": lambda name: ours(name, 0),
        "FiftyOne evaluate_detections": stock,
    }
    runs = {"good": synthetic.RUNS["good"]}
    datasets = {name: synthetic.fill(f"peer{number}", images, runs=runs) for number, name in enumerate(contenders)}
    seconds = {name: harness.timed(lambda: work(name)) for name, work in contenders.items()}  # noqa: B023
    harness.side_by_side("Evaluate with mAP, stored", images, seconds)
    print(Table("", ("", "mAP50-95"), [(name, f"{value:.6f}") for name, value in results.items()]))


def scores_of(records: list[ImageRecord], run: str) -> Scores:
    species = pl.List(pl.Struct({"label": pl.String, "level": pl.String}))
    columns = {name: [getattr(record, name) for record in records] for name in ("site", "sequence", "night")}
    table = pl.DataFrame(columns).with_columns(species=pl.lit(None, species), seen=pl.lit(None, pl.Boolean))
    truth = Boxes.from_lists([record.boxes for record in records])
    found = Boxes.from_lists([record.runs[run].boxes for record in records])
    return score(table, truth.with_classes(synthetic.SPECIES), found.with_classes(synthetic.SPECIES))


def coverage(trials: int, sites: int, per_site: int, unit: str, population: int = 1500) -> dict[str, float]:
    """Draw surveys from a population of sites, and count the intervals that hold the population's figure."""
    records = list(synthetic.records(population * per_site, sites=population, clutter=2))
    everything = {run: scores_of(records, run) for run in synthetic.RUNS}

    def measured(keep: np.ndarray) -> list[Measured]:
        some = {run: scores.on_images(keep) for run, scores in everything.items()}
        plan = Resampling.of(some["good"].images, unit, 300)
        return [measure(run, scores, DEFAULT_THRESHOLD, plan=plan) for run, scores in some.items()]

    good, weak = (each.figures for each in measured(np.ones(len(records), bool)))
    rng, held = np.random.default_rng(0), []
    for _ in range(trials):
        runs = measured(np.repeat(rng.permutation(population) < sites, per_site))
        cases = {name: (getattr(good, name), runs[0].figures.intervals[name]) for name in FIGURES}
        for each in differences(runs):
            if each.metric in FIGURES:
                gap = getattr(good, each.metric) - getattr(weak, each.metric)
                cases[f"difference in {each.metric}"] = (gap if each.run == "good" else -gap, each.interval)
        held.append({name: low <= truth <= high for name, (truth, (low, high)) in cases.items()})
    return pl.DataFrame(held).mean().row(0, named=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--peer-images", type=int, default=2000, help="FiftyOne takes about 20 s for each 1,000")
    parser.add_argument("--coverage", type=int, metavar="TRIALS")
    arguments = parser.parse_args()
    if arguments.coverage:
        designs = {
            f"{sites} sites, by {by}": (sites, 90, by) for sites, by in ((10, "site"), (40, "site"), (40, "image"))
        }
        found = [coverage(arguments.coverage, *design) for design in designs.values()]
        rows = [(name, *(each[name] for each in found)) for name in found[0]]
        print(Table("Share of 95% intervals that hold the truth (synthetic)", ("", *designs), rows))
    else:
        with harness.workspace():
            speed(arguments.images, arguments.peer_images)


if __name__ == "__main__":
    main()
