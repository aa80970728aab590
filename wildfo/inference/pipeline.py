"""From files to boxes. Each image is decoded once for all models, while others are in a network or being stored.

This is the Group Sparse paper's hybrid parallel processing. Each thread takes its images through every stage, so the
cores share out between decoding and inference by themselves, whichever costs more on this machine.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from wildfo.inference import loading
from wildfo.inference.detector import Detector, Found
from wildfo.inference.unchanged import Scene
from wildfo.media.decode import MediaError, Pixels, decode, is_night, read_bytes, stored_size

TASKS_AHEAD = 16
"""Per thread: enough to keep it busy while the caller writes a batch. A waiting task holds no pixels."""
MAX_SEQUENCE_TASK = 32

Decoder = Callable[[Sequence[bytes], int], Sequence[Pixels | None]]


class Job(NamedTuple):
    """One image, and the runs that still need it."""

    id: str
    path: str
    runs: tuple[str, ...]
    fingerprint: str | None = None
    sequence: str | None = None


@dataclass
class Outcome:
    """What became of one job: boxes by run, or why there are none."""

    job: Job
    found: dict[str, Found] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """In each network."""
    night: bool | None = None
    error: str | None = None
    damaged: bool = False
    """The error is in the file's content, so it will not pass when a drive comes back."""
    copied: bool = False
    """The boxes are those of an earlier frame that looked the same."""


@dataclass
class Pipeline:
    detectors: Mapping[str, Detector]
    threads: int = 1
    skip_unchanged: bool = False
    device_decoder: Decoder | None = None

    def __call__(self, jobs: Iterable[Job], *, overlap: bool = True) -> Generator[Outcome, None, None]:
        """Each job's outcome, in order. To skip unchanged frames, a sequence's jobs must come together."""
        # The box branch's matrices are small, and BLAS threads would spin against the other images' networks.
        with threadpool_limits(1, "blas"):
            if not overlap:
                for task in self._tasks(jobs):
                    yield from self._work(task)
                return
            pool = ThreadPoolExecutor(self.threads, "wildfo-predict")
            started: deque[Future[list[Outcome]]] = deque()
            try:
                for task in self._tasks(jobs):
                    started.append(pool.submit(self._work, task))
                    if len(started) > TASKS_AHEAD * self.threads:
                        yield from started.popleft().result()
                while started:
                    yield from started.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    def _tasks(self, jobs: Iterable[Job]) -> Iterator[list[Job]]:
        size = MAX_SEQUENCE_TASK if self.skip_unchanged else max(each.batch for each in self.detectors.values())
        for _, group in groupby(jobs, lambda job: self.skip_unchanged and (job.sequence or job.id, job.runs)):
            while task := list(islice(group, size)):
                yield task

    def _work(self, task: list[Job]) -> list[Outcome]:
        outcomes = [Outcome(job) for job in task]
        fresh: list[tuple[Outcome, Pixels]] = []
        scene = Scene()
        for outcome, pixels in self._decode(outcomes):
            outcome.night = is_night(pixels)
            if self.skip_unchanged and not scene.changed(pixels):
                outcome.found, outcome.copied = fresh[-1][0].found, True
            else:
                fresh.append((outcome, pixels))
        for run, detector in self.detectors.items():
            if mine := [(outcome, pixels) for outcome, pixels in fresh if run in outcome.job.runs]:
                start = time.perf_counter()
                results = detector([pixels for _, pixels in mine])
                seconds = (time.perf_counter() - start) / len(mine)
                for (outcome, _), found in zip(mine, results, strict=True):
                    outcome.found[run], outcome.seconds[run] = found, seconds
        return outcomes

    def _decode(self, outcomes: list[Outcome]) -> Iterator[tuple[Outcome, Pixels]]:
        """The pixels of the images that have some. The others get their error."""
        long_side = max(detector.input_size for detector in self.detectors.values())
        files = {}
        for index, outcome in enumerate(outcomes):
            try:
                data = read_bytes(outcome.job.path, outcome.job.fingerprint)
                stored_size(data)
                files[index] = data
            except MediaError as error:
                outcome.error, outcome.damaged = str(error), error.damaged
        ready: dict[int, Pixels | None] = {}
        if self.device_decoder:
            # The decoders round differently, so each file's size picks one: a resumed run gives the same boxes.
            half = [index for index, data in files.items() if len(data) // 512 % 2]
            ready = dict(zip(half, self.device_decoder([files[index] for index in half], long_side), strict=True))
        for index, data in files.items():
            try:
                yield outcomes[index], decode(data, long_side) if (pixels := ready.get(index)) is None else pixels
            except MediaError as error:
                outcomes[index].error, outcomes[index].damaged = str(error), error.damaged


def open_pipeline(setups: Mapping[str, loading.Setup], *, skip_unchanged: bool = False, threads: int = 0) -> Pipeline:
    """Load the models, by run name, for this machine's cores and GPUs."""
    threads = threads or loading.threads()
    pipeline = Pipeline({run: loading.load(setup, threads) for run, setup in setups.items()}, threads, skip_unchanged)
    if gpus := sorted({device for setup in setups.values() for device in setup.devices if device.startswith("cuda")}):
        from wildfo.inference.accelerated import DeviceDecoder

        pipeline.device_decoder = DeviceDecoder(gpus[0])
    return pipeline
