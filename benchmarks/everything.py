"""Every step on a synthetic survey, through Python, the command line and the App's operators, with peak memory.

    python -m benchmarks.everything [--images 1000 100000] [--interfaces python cli operator] [--steps import ...]

Each step runs in a process of its own. Python and the operators are timed from the call, as in a program or an App that
is already running. The command line is timed as a whole, with its start-up, while MongoDB runs as it does beside an
open App. Memory is the process's, without MongoDB's. `benchmarks.predict` and `benchmarks.importing` use real images.

A small survey's files stay in the page cache and a large one's may not. To compare sizes, give --cold or --media.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from benchmarks import harness
from benchmarks.steps import ON_IMAGES, ON_NETWORKS, Step
from benchmarks.survey_files import write_source
from wildfo.display import Table, cell_text

INTERFACES = ("python", "cli", "operator")
STEPS = ON_IMAGES | ON_NETWORKS

CALLER = """
import asyncio, json, sys, time, wildfo
interface, verb, (first, name, options, form) = *sys.argv[1:3], json.loads(sys.argv[3])
function = getattr(wildfo, verb)
import wildfo.store
wildfo.store.connect()
if interface == "python":
    start = time.perf_counter()
    function(*[first] * bool(first), **options)
else:
    from fiftyone.operators.executor import execute_or_delegate_operator
    from wildfo.workflows.launch import PLUGIN, register_plugin
    register_plugin()
    params = {**options, **(form or {}), "more": True}
    browsed = [key for key in ("source", "ranges", "new_root", "data") if params.get(key, "").startswith("/")]
    params |= {key: {"absolute_path": params[key]} for key in browsed}
    request = {"dataset_name": None if verb == "import_source" else name, "params": params, "view": []}
    start = time.perf_counter()
    started = asyncio.run(execute_or_delegate_operator(f"{PLUGIN}/{verb}", request))
    started.raise_exceptions()
    messages = [message.to_json_line() for message in started.result]
    assert any('"outcome": "done"' in message for message in messages), messages[-2:]
print(time.perf_counter() - start)
"""

# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""

# A name of its own keeps the database service from being that of a user's open App.
OWN_SERVICE = "import fiftyone as fo; fo.core.service.DatabaseService.service_name = 'benchmark'"
COLD_STARTS = {
    "wildfo info": f"import wildfo; wildfo.info; {OWN_SERVICE}; from wildfo.cli.main import main; main()",
    "FiftyOne's list_datasets": f"{OWN_SERVICE}; fo.list_datasets()",
}


def run(arguments: list[str], environment: Mapping[str, str] | None = None) -> tuple[float, int, str]:
    """A Python process's seconds, peak memory in MB, and output."""
    command = [sys.executable, "-c", METER, sys.executable, *arguments]
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment, check=False)
    if finished.returncode:
        raise SystemExit(f"This failed: {arguments[2:]}")
    output, seconds, memory = f"-\n{finished.stdout}".rsplit(maxsplit=2)
    return float(seconds), int(memory) // (1024**2 if sys.platform == "darwin" else 1024), output


def measure(step: Step, interface: str, name: str, source: Path, out: Path) -> tuple[float | None, int | None]:
    """Seconds, and peak memory in MB."""
    from wildfo import store
    from wildfo.store import flags

    if interface == "operator" and not step.operator:
        return None, None
    places = {"name": name, "source": source, "out": out}
    if "{group}" in step.command:
        places["group"] = min(flags.SPOTS.read(store.open_dataset(name)))

    def filled(value: object) -> object:
        if isinstance(value, dict):
            return {key: filled(each) for key, each in value.items()}
        return value.format(**places) if isinstance(value, str) else value

    if interface == "cli":
        return run(["-m", "wildfo", *map(filled, shlex.split(step.command))])[:2]
    call = json.dumps(list(map(filled, (step.first, name, step.options, step.form))))
    _, memory, output = run(["-c", CALLER, interface, step.verb, call])
    return float(output.split()[-1]), memory


def forget(folder: Path) -> None:
    for above, _, names in os.walk(folder):
        for name in names:
            os.posix_fadvise(file := os.open(f"{above}/{name}", os.O_RDONLY), 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(file)


def start_up() -> None:
    print(f"wildfo --help: {min(run(['-m', 'wildfo', '--help'])[0] for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory(prefix="wildfo-benchmark-", ignore_cleanup_errors=True) as folder:
        environment = {**os.environ, "FIFTYONE_DATABASE_DIR": folder}
        del environment["FIFTYONE_DATABASE_URI"]
        for title, program in COLD_STARTS.items():
            times = []
            for _ in range(3):
                times.append(run(["-c", program, "info"], environment)[0])
                time.sleep(3)  # For mongod to end.
            print(f"{title}, which starts MongoDB: {min(times):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--steps", nargs="+", choices=STEPS, help="Later steps need the earlier ones' work.")
    parser.add_argument("--media", type=Path, help="Where the source's files go, such as the RAM disk /dev/shm.")
    parser.add_argument("--cold", action="store_true", help="Drop them from Linux's page cache before each step.")
    options = parser.parse_args()

    if not options.steps:
        start_up()
    with harness.workspace() as scratch, tempfile.TemporaryDirectory(dir=options.media or scratch) as media:
        os.environ["FIFTYONE_PLUGINS_DIR"] = str(scratch / "plugins")
        for images in options.images:
            write_source(source := Path(media, f"source-{images}"), images)
            source.with_name(f"{source.name}-moved").symlink_to(source)
            rows = []
            for title in options.steps or (STEPS if images == min(options.images) else ON_IMAGES):
                row: list[object] = [title]
                for interface in options.interfaces:
                    (out := scratch / f"out-{images}-{interface}").mkdir(exist_ok=True)
                    os.sync()  # Otherwise a step waits for the disk to take the files of the one before.
                    if options.cold:
                        forget(source)
                    row += measure(STEPS[title], interface, f"{interface}-{images}", source, out)
                print(*map(cell_text, row), file=sys.stderr)
                rows.append(row)
            columns = [f"{interface} {unit}" for interface in options.interfaces for unit in ("s", "MB")]
            print(Table(f"\n{images:,} synthetic images", ["step", *columns], rows), flush=True)


if __name__ == "__main__":
    main()
