"""The plugin as FiftyOne's own loader and executor see it."""

import asyncio
import json
from dataclasses import dataclass, replace

import pytest
from bson import json_util

import wildfo
from wildfo.records import Box, Prediction, RunInfo

CLASSES = ("boar", "crane", "deer", "fox")


@dataclass
class Answer:
    """What an operator or a panel asked the App to do."""

    requests: list[dict]

    def last(self, operator):
        return next((each["params"] for each in reversed(self.requests) if each["operator_uri"] == operator), None)

    @property
    def page(self):
        output = self.last("show_output") or {"outputs": self.last("show_panel_output")["output"]}
        return output["outputs"]["view"]["page"]

    def parts(self):
        """Every block and cell of the page."""
        waiting = [self.page["blocks"]]
        while waiting:
            part = waiting.pop()
            if isinstance(part, dict):
                yield part
                waiting += reversed([value for key, value in part.items() if key != "on"])
            elif isinstance(part, list):
                waiting += reversed(part)

    def section(self, title):
        found = next(part for part in self.parts() if part.get("type") == "section" and part["title"] == title)
        return Answer([{"operator_uri": "show_output", "params": {"outputs": {"view": {"page": found}}}}])

    @property
    def words(self):
        return " ".join(str(part[key]) for part in self.parts() for key in ("text", "label", "title") if part.get(key))

    def view(self, dataset):
        import fiftyone as fo

        return fo.DatasetView._build(dataset, json_util.loads(json.dumps(self.last("set_view")["view"])))


class Plugin:
    def __init__(self):
        from wildfo.workflows.launch import PLUGIN, register_plugin

        register_plugin()
        self.name = PLUGIN

    def _request(self, dataset, params, view=None, **context):
        stages = [] if view is None else view._serialize()
        return {"dataset_name": getattr(dataset, "name", None), "params": params, "view": stages, **context}

    def form(self, operator, dataset, params=None, **context):
        """The form's fields by name."""
        from fiftyone.operators.executor import resolve_type
        from fiftyone.operators.registry import OperatorRegistry

        request = self._request(dataset, params or {}, **context)
        form = asyncio.run(resolve_type(OperatorRegistry(), f"{self.name}/{operator}", request))
        return json.loads(json.dumps(form.to_json()))["type"]["properties"]

    def problems(self, *arguments, **context):
        """What keeps a form from being sent."""
        fields = self.form(*arguments, **context).values()
        return " ".join(field["error_message"] or field["view"]["label"] for field in fields if field["invalid"])

    def start(self, operator, dataset, params=None, **context):
        from fiftyone.operators.executor import execute_or_delegate_operator

        request = self._request(dataset, params or {}, **context)
        started = asyncio.run(execute_or_delegate_operator(f"{self.name}/{operator}", request))
        started.raise_exceptions()
        return started

    def run(self, *arguments, **context):
        started = self.start(*arguments, **context)
        if started.is_generator:
            return Answer([json.loads(message.to_json_line())["body"] for message in started.result])
        return Answer(json.loads(json.dumps(started.executor.to_json()["requests"], allow_nan=False)))

    def done(self, *arguments, **context):
        answer = self.run(*arguments, **context)
        assert answer.page["outcome"] == "done", answer.words
        return answer

    def panel(self, name, dataset, method="on_refresh", state=None, params=None, **context):
        params = {"panel_id": "panel", "__method__": method, "panel_state": state or {}, **(params or {})}
        answer = self.run(f"wildfo_{name}", dataset, params, **context)
        assert (answer.last("notify") or {}).get("variant") != "error", answer.last("notify")
        assert method == "on_show" or "Try again" not in answer.words, answer.words
        return answer

    def click(self, name, dataset, which, state=None):
        """The view that a click on a mark gives."""
        return self.panel(name, dataset, "on_show", state, {"which": which}).view(dataset)


@pytest.fixture(scope="session")
def plugin(database):
    import fiftyone as fo

    fo.config.plugins_cache_enabled = True  # As `wildfo app` has it.
    yield Plugin()
    fo.config.plugins_cache_enabled = False


@pytest.fixture(scope="session")
def make_dataset(database, survey):
    """Two synthetic sites, a fifth unlabelled. `sharp` sees the truth and the rock; `blunt` calls a fox a deer."""
    from wildfo import store
    from wildfo.demo.survey import ROCK_SITE, TRAIL_SITE
    from wildfo.store import appearance
    from wildfo.workflows.importing import import_records

    def make(name):
        records = [
            replace(record, tags=[], runs={}) for record in survey.records if record.site in (ROCK_SITE, TRAIL_SITE)
        ]
        dataset = store.open_dataset(name, create=True)
        for run in ("blunt", "sharp"):
            store.register_run(dataset, RunInfo(run, CLASSES, images=10, seconds=len(run) + (run == "blunt")))
        sequences = {}
        for record in records:
            seen = [Box(box.label, box.xywh, 0.9) for box in record.boxes]
            rock = [Box("boar", survey.rock, 0.6)] if record.site == ROCK_SITE else []
            faint = Box("crane", (0.01, 0.01, 0.05, 0.05), 0.05)
            confused = [replace(box, label="deer", confidence=0.7) if box.label == "fox" else box for box in seen]
            record.runs = {"blunt": Prediction(tuple(confused)), "sharp": Prediction((*seen, *rock, faint))}
            if sequences.setdefault((record.site, record.captured_at.date()), len(sequences)) % 5 == 0:
                record.boxes = record.origin = None
        deployments = [each for each in survey.deployments if each.site in (ROCK_SITE, TRAIL_SITE)]
        import_records(records, name, deployments=deployments)
        appearance.tidy(dataset)
        return store.open_dataset(name)

    return make


@pytest.fixture
def dataset(make_dataset, dataset_name):
    return make_dataset(dataset_name)


@pytest.fixture(scope="session")
def worked(make_dataset):
    """A dataset that is evaluated and mined. Tests leave it as it is."""
    dataset = make_dataset("app-worked")
    wildfo.evaluate(dataset)
    wildfo.mine(dataset, budget=12)
    return dataset
