"""The package as a user installs it."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import wildfo

ROOT = Path(__file__).parents[1]


def python(program, **options):
    return subprocess.run(
        [sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def test_help_loads_no_heavy_library():
    loaded = python("import sys, wildfo.cli.main; print(*sys.modules)").split()
    assert not {"fiftyone", "torch", "numpy", "polars", "cv2", "pydantic"} & set(loaded)


def test_fiftyones_rarely_used_libraries_load_when_it_needs_them():
    program = """
import sys, wildfo
wildfo.evaluate
print(not {"sklearn", "plotly", "pandas", "py7zr"} & set(sys.modules))
import fiftyone as fo, sklearn
results = fo.ClassificationResults(None, None, "eval", ["fox", "fox"], ["fox", "hare"], backend=object())
print(results.metrics()["accuracy"], sklearn.__spec__.name)
"""
    assert python(program).split() == ["True", "0.5", "sklearn"]


@pytest.mark.parametrize("verb", wildfo._VERBS)
def test_every_verb_exists_and_is_documented(verb):
    assert getattr(wildfo, verb).__doc__


def test_the_wheel_carries_the_plugin_recipes_and_detectors(database, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"wildfo"}
    program = """
import json, wildfo, fiftyone.operators as operators
from wildfo.formats.recipes import recipes
from wildfo.inference.registry import resolve
from wildfo.workflows.launch import register_plugin
register_plugin()
names = [operator.uri for operator in operators.list_operators()]
print(json.dumps([str(resolve("demo-aps").path), list(recipes()), names]))
"""
    environment = {**os.environ, "PYTHONPATH": str(site), "FIFTYONE_PLUGINS_DIR": str(tmp_path / "plugins")}
    weights, recipes, operators = json.loads(python(program, cwd=tmp_path, env=environment))
    assert Path(weights).is_relative_to(site) and Path(weights).is_file()
    assert "african-wildlife" in recipes
    assert {"@wildfo/wildfo/predict", "@wildfo/wildfo/wildfo_compare", "@voxel51/operators/save_view"} <= set(operators)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_in_the_docs_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
