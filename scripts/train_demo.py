"""Train the demo's two checkpoints from scratch on synthetic frames: about 20 minutes on one CPU core.

python scripts/train_demo.py WORK_FOLDER
"""

import sys
from pathlib import Path

import wildfo
from wildfo.demo.survey import write_training_set
from wildfo.models.checkpoints import NOTES, load_network, save_network

DEMO = Path(wildfo.__file__).parent / "demo"
FRAMES = 2400
EPOCHS = {"wildasm": 10, "aps": 12}


def install(trained: Path, name: str) -> None:
    """Copy a checkpoint into the package, without the paths and fingerprints of the machine that trained it."""
    network = load_network(trained)
    network.args = {key: network.args[key] for key in ("task", "imgsz", "epochs", "batch", "optimizer", "lr0", "seed")}
    network.yaml[NOTES] = {"variant": f"{name}-narrow"}
    save_network(network, DEMO / f"{name}.pt")


def main(work: Path) -> None:
    if not (data := work / "frames" / "data.yaml").exists():
        write_training_set(data.parent, FRAMES, seed=0)
    for name, epochs in EPOCHS.items():
        result = wildfo.train(
            data,
            variant=f"{name}-narrow",
            recipe="quick",
            epochs=epochs,
            imgsz=320,
            residual_attention=True,  # The paper's MHSA needs far longer to learn to pass detail on.
            out=work / name,
        )
        print(result)
        install(result.weights, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
