"""Does labelling mined images make a better detector than labelling as many random ones?

    python -m benchmarks.retraining AFRICAN_WILDLIFE YOLO11N.pt [YOLOV8N.pt]

The first detector has trained on the set's `train` alone. Its `val` becomes a pool with hidden labels, and its `test`
scores the results. Each arm reveals the labels of its picks, adds a replay of `train` and fine-tunes. The seed sets
the random picks, the replay and the training; the mined picks are the same for every seed.
"""

import argparse
from pathlib import Path

import numpy as np

import wildfo
from benchmarks import harness
from wildfo import store
from wildfo.display import Table
from wildfo.models.checkpoints import load_starting_network
from wildfo.models.fitting import find_device
from wildfo.models.scoring import score
from wildfo.records import TRUTH


def prepare(data: Path) -> store.Selection:
    """The pool."""
    wildfo.import_source(data, "wildlife")
    whole = store.select("wildlife")
    for old, new in (("val", "pool"), ("test", "val")):
        store.add_tag(whole.tagged(old), new)
        store.remove_tag(whole, old)
    # Copies of images that the detector trained on, or that score it, are no fair picks for either arm.
    others = store.read(whole.lacking("tags", ["pool"]), ["fingerprint"]).table["fingerprint"]
    return whole.tagged("pool").lacking("fingerprint", others.to_list())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path, nargs="+", help="the detector to retrain, then second opinions")
    for name, default in {"budget": 40, "replay": 1, "imgsz": 160, "epochs": 8, "seeds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    with harness.workspace() as folder:
        pool = prepare(options.data)
        wildfo.predict(pool, [str(path) for path in options.weights], imgsz=options.imgsz)
        hidden = pool.view().clone("hidden")
        hidden.clear_sample_field(TRUTH)
        mined = [pick.id for pick in wildfo.mine(hidden, purpose="unlabelled", budget=options.budget).picks]
        ids = hidden.values("id")

        results: dict[str, list[tuple[float, float, int]]] = {"mined": [], "random": []}
        for seed in range(options.seeds):
            drawn = np.random.default_rng(seed).choice(ids, len(mined), replace=False).tolist()
            for arm, picks in (("mined", mined), ("random", drawn)):
                place, chosen = folder / f"{arm}-{seed}", pool.only(picks)
                exported = wildfo.export(chosen, place / "export", replay=options.replay, seed=seed, media="link")
                trained = wildfo.train(
                    exported.data_yaml,
                    weights=options.weights[0],
                    epochs=options.epochs,
                    imgsz=options.imgsz,
                    seed=seed,
                    out=place / "run",
                )
                boxes = len(store.read(chosen, boxes=[TRUTH]).boxes[TRUTH])
                results[arm].append((trained.scores.map50, trained.scores.map50_95, boxes))
                print(
                    f"{arm}, seed {seed}: {exported.images['train']} images, mAP50 {trained.scores.map50:.3f}",
                    flush=True,
                )
        network = load_starting_network(options.weights[0])
        start = score(network, exported.data_yaml, "val", find_device(None), options.imgsz)

    rows: list[tuple[object, ...]] = [("before retraining", None, None, start.map50, start.map50_95)]
    for arm, runs in results.items():
        map50, map50_95, boxes = np.array(runs).T
        each = ", ".join(f"{value:.3f}" for value in map50)
        rows.append((arm, float(boxes.mean()), each, float(map50.mean()), float(map50_95.mean())))
    title = (
        f"\n{len(mined)} of {len(ids)} pool images, {options.epochs} epochs at {options.imgsz} px, by Ultralytics' val"
    )
    print(Table(title, ("", "boxes labelled", "mAP50 by seed", "mean mAP50", "mean mAP50-95"), rows))


if __name__ == "__main__":
    main()
