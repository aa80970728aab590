"""The same pipeline on a Ray cluster. Each node reads the media from shared storage; the caller stores the results."""

import logging
import pickle
import socket
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from wildfo import files
from wildfo.errors import UsageError, WildfoError
from wildfo.inference import loading
from wildfo.inference.pipeline import Job, Outcome, open_pipeline
from wildfo.inference.registry import Weights, resolve

CONNECT_SECONDS = 10
BLOCK_IMAGES = 64
"""What a worker takes at a time, and so the most that it redoes when it dies."""
ROUND_BLOCKS = 2048
"""Blocks handed to Ray at once, which bounds memory."""


@dataclass(frozen=True)
class _Model:
    """What a node needs to set a model up for its own hardware. Checkpoints travel with it."""

    weights: Weights
    content: bytes | None
    size: int
    precision: str

    def set_up(self, device: str) -> loading.Setup:
        if self.content is None:
            weights = resolve(self.weights.model)
        else:
            weights = replace(self.weights, path=files.cache("checkpoints") / f"{self.weights.hash}.pt")
            with files.exclusive(str(weights.path), "receiving a checkpoint", wait=True):
                if not weights.path.exists():
                    with files.new_file(weights.path) as aside:
                        aside.write_bytes(self.content)
        return loading.set_up(weights, size=self.size, device=device, precision=self.precision)


class _Worker:
    def __init__(self, models: Mapping[str, _Model], device: str, threads: int, skip_unchanged: bool) -> None:
        setups = {run: model.set_up(device) for run, model in models.items()}
        self._pipeline = open_pipeline(setups, skip_unchanged=skip_unchanged, threads=threads)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        blocks = [pickle.dumps(list(self._pipeline(pickle.loads(block)))) for block in batch["block"]]
        return {"block": np.array(blocks, dtype=object)}


def on_cluster(
    address: str, setups: Mapping[str, loading.Setup], jobs: Iterable[Job], *, device: str, skip_unchanged: bool
) -> Generator[Outcome, None, None]:
    """Each job's outcome, in any order. With GPUs in the cluster there is a worker for each, otherwise one per core."""
    if not find_spec("ray"):
        raise WildfoError("A cluster needs Ray. Install wildfo with its `ray` extra: pip install '.[ray]'")
    if any(setup.quantised for setup in setups.values()):
        raise UsageError("INT8 is calibrated for one machine and cannot be used on a cluster.")
    import ray

    models = {
        run: _Model(
            setup.weights,
            None if setup.weights.from_hub else setup.weights.path.read_bytes(),
            setup.input_size,
            "fp32" if setup.precision == "fp32" else "auto",
        )
        for run, setup in setups.items()
    }
    ours = not ray.is_initialized()
    try:
        if (place := urlsplit(f"//{address.rpartition('//')[2]}")).port:  # Ray itself would go on trying for minutes.
            socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
        ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise WildfoError(
            f"The Ray cluster at {address} needs its token. Copy ~/.ray/auth_token from the machine of its head."
        ) from error
    except (OSError, ValueError) as error:
        raise WildfoError(f"No Ray cluster answers at {address}. Start one with `ray start --head`.") from error
    try:
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        with_gpus = [node for node in nodes if node.get("GPU") and device != "cpu"]
        cores = max(1, int(min((node.get("CPU", 1) // node["GPU"] for node in with_gpus), default=1)))
        workers = int(sum(node["GPU"] for node in with_gpus) or sum(node.get("CPU", 0) for node in nodes))
        remaining = iter(jobs)
        blocks = iter(lambda: list(islice(remaining, BLOCK_IMAGES)), [])
        while items := [{"block": pickle.dumps(block)} for block in islice(blocks, ROUND_BLOCKS)]:
            results = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
                _Worker,
                fn_constructor_args=(models, "auto" if with_gpus else "cpu", cores, skip_unchanged),
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
                batch_size=1,
                num_cpus=cores,
                num_gpus=1 if with_gpus else 0,
            )
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for block in batch["block"]:
                    yield from pickle.loads(block)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise WildfoError(f"The Ray cluster failed: {cause} Run the same command again to resume.") from error
    finally:
        if ours:
            ray.shutdown()
