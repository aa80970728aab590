"""Check that everything wildfo needs is in place, and say what to do where it is not."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec

import fiftyone as fo

from wildfo import files, progress, store
from wildfo.display import Block, Result, Table
from wildfo.errors import WildfoError
from wildfo.inference import loading, registry
from wildfo.workflows.launch import plugin_problem, register_plugin

MIN_FREE_BYTES = 2_000_000_000
EXTRAS = {"hf": "transformers", "int8": "nncf", "ray": "ray"}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class Checkup(Result):
    checks: list[Check]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def display(self) -> list[Block]:
        rows = [(check.name, "ok" if check.ok else "PROBLEM", check.detail) for check in self.checks]
        return [Table(f"wildfo {version('wildfo')}", ("check", "state", "detail"), rows)]


def doctor() -> Checkup:
    """Check the database, the plugin, the back ends and the GPU. The first two are set up if they are missing."""
    checks: dict[str, Callable[[], str]] = {
        "Database": _database,
        "Plugin": _plugin,
        "OpenCV": _opencv,
        "OpenVINO": _openvino,
        "torch": _torch,
        "GPU": _gpu,
        "Default model": _default_model,
        "Extras": _extras,
        "Disk": _disk,
    }
    return Checkup([_run(name, check) for name, check in progress.track(checks.items(), "Checking")])


def _run(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except WildfoError as error:
        return Check(name, False, str(error))
    except Exception as error:  # A broken installation can fail in any way, and the other checks should still run.
        return Check(name, False, f"{type(error).__name__}: {error}. Install wildfo again in a new environment.")


def _database() -> str:
    server = store.connect()
    # The address itself may hold a password.
    place = "at FIFTYONE_DATABASE_URI" if fo.config.database_uri else f"in {fo.config.database_dir}"
    return f"MongoDB {server} {place}, FiftyOne {fo.__version__}"


def _plugin() -> str:
    register_plugin()
    if problem := plugin_problem():
        raise WildfoError(problem)
    return f"in {fo.config.plugins_dir}"


def _opencv() -> str:
    builds = sorted(set(packages_distributions().get("cv2", ())))
    if len(builds) > 1:
        raise WildfoError(
            f"Several OpenCV builds overwrite each other. Run `pip uninstall {' '.join(builds)}`, then "
            "`pip install 'opencv-python-headless<5'`."
        )
    import cv2

    return str(cv2.__version__)


def _openvino() -> str:
    from wildfo.inference.cpu import native_precision

    return f"{version('openvino')}, {native_precision()} on {loading.threads()} cores"


def _torch() -> str:
    import torch
    import torchvision
    import ultralytics

    return f"{torch.__version__}, torchvision {torchvision.__version__}, Ultralytics {ultralytics.__version__}"


def _gpu() -> str:
    import torch

    if names := [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]:
        return ", ".join(names)
    if shutil.which("nvidia-smi"):
        return "an NVIDIA driver is here, but torch sees no GPU. To use one, install a torch build for that driver"
    if torch.backends.mps.is_available():
        return "Apple GPU: used with --device mps"
    return "none: predictions run on the CPU"


def _default_model() -> str:
    entry = registry.registry()[registry.DEFAULT_MODEL]
    path = files.home("weights") / entry.url.rpartition("/")[2]
    return str(path) if path.exists() else f"{registry.DEFAULT_MODEL} is fetched on first use, into {path.parent}"


def _extras() -> str:
    return ", ".join(f"{extra}: {'yes' if find_spec(module) else 'no'}" for extra, module in EXTRAS.items())


def _disk() -> str:
    free = shutil.disk_usage(files.home()).free
    if free < MIN_FREE_BYTES:
        raise WildfoError(f"Only {free / 1e9:.1f} GB are free at {files.home()}. Free some, or set WILDFO_HOME.")
    return f"{free / 1e9:.0f} GB free at {files.home()}"
