"""What the panels share: settings, clicks that filter the grid, running jobs, and errors as messages."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import fiftyone as fo
import fiftyone.operators as foo
from fiftyone.operators import ExecutionContext, types

from wildfo import store
from wildfo.records import RunInfo
from wildfo.store import appearance
from wildfo.store.datasets import checked

from .. import jobs, page

MAX_SHOWN_IMAGES = 2000
"""A view that lists its images' ids travels with every request of the App."""


class Sheet:
    """One drawing of a panel."""

    def __init__(self, ctx: ExecutionContext) -> None:
        self.ctx = ctx
        self.dataset: fo.Dataset = checked(ctx.dataset)
        self.runs = store.stored_runs(self.dataset)
        self.wait = ctx.params.get("__method__") == "on_refresh"
        """Slow numbers are computed only then. The first drawing shows the last ones, and asks for a second."""
        self.settings: dict[str, Any] = {}
        self.incomplete = False

    def setting(self, name: str, options: Iterable[str], default: str | None = None) -> Any:
        """What the user has chosen, if it is still among the options; else the default, or the last option."""
        listed, chosen = list(options), self.ctx.panel.get_state(name)
        return chosen if chosen in listed else default or (listed[-1] if listed else None)

    @property
    def run(self) -> RunInfo | None:
        return self.runs.get(self.setting("run", self.runs))

    def latest(self, answer: tuple[Any, bool]) -> Any:
        """A value from `overview`, noting whether it needs a refresh."""
        value, current = answer
        if not current:
            self.settings["outdated"] = True
            self.incomplete |= value is None
        return value

    def colours(self) -> dict[str, str]:
        spare = {name: appearance.RUN_COLOURS[at % len(appearance.RUN_COLOURS)] for at, name in enumerate(self.runs)}
        return appearance.LABEL_COLOURS | spare | appearance.colours(self.dataset)

    def listed(self, ids: Sequence[str]) -> fo.DatasetView:
        """A view of images in this order."""
        if len(ids) > MAX_SHOWN_IMAGES:
            self.ctx.ops.notify(f"Showing the first {MAX_SHOWN_IMAGES:,} of {len(ids):,} images.")
        return self.dataset.select(ids[:MAX_SHOWN_IMAGES], ordered=True)


class Panel(foo.Panel):
    """A subclass's docstring is its help in the App."""

    title: ClassVar[str]
    icon: ClassVar[str]
    surfaces: ClassVar[str] = "grid"
    component: ClassVar[str] = "WildfoPage"

    def draw(self, sheet: Sheet) -> list[page.Block | None]:
        raise NotImplementedError

    def images(self, sheet: Sheet, **which: Any) -> fo.DatasetView:
        """The view for a `page.show`."""
        raise NotImplementedError

    @property
    def config(self) -> foo.PanelConfig:
        name, about = f"wildfo_{self.title.lower()}", type(self).__doc__
        return foo.PanelConfig(name, self.title, help_markdown=about, icon=self.icon, surfaces=self.surfaces)

    def execute(self, ctx: ExecutionContext) -> None:
        try:
            if ctx.params.get("__method__") == "on_show":
                self.on_show(ctx)  # A click needs no new drawing.
            else:
                super().execute(ctx)
        except Exception as error:
            ctx.ops.notify(jobs.message(error), variant="error")

    def on_change_dataset(self, ctx: ExecutionContext) -> None:
        """Any event draws the panel anew. `on_refresh` and `on_poll` need no more than that, and so no method."""

    def on_setting(self, ctx: ExecutionContext) -> None:
        ctx.panel.set_state(ctx.params["name"], ctx.params["value"])

    def on_show(self, ctx: ExecutionContext) -> None:
        ctx.ops.set_view(self.images(Sheet(ctx), **ctx.params["which"]))

    def render(self, ctx: ExecutionContext) -> types.Property:
        settings: dict[str, Any] = {"panel": self.uri, "drawn": time.time()}
        blocks: list[page.Block | None]
        try:
            if ctx.dataset is None:
                blocks = [start_by_importing("No dataset is open.")]
            else:
                sheet = Sheet(ctx)
                blocks = self.with_jobs(sheet, self.draw(sheet))
                settings |= sheet.settings
        except Exception as error:
            again = page.button("Try again", page.event("on_refresh"))
            blocks = [page.notice(jobs.message(error), again, tone="error"), *jobs.details(error)]
        return page.view(blocks, self.component, **settings)

    def with_jobs(self, sheet: Sheet, blocks: list[page.Block | None]) -> list[page.Block | None]:
        """Unfinished jobs above the blocks, and finished ones below."""
        recent = jobs.recent(sheet.dataset.name)
        waiting = [page.meter(f"{label}: scheduled", 0, None) for label in jobs.scheduled(sheet.dataset.name)]
        running = [job.meter() for job in recent if job.state == jobs.RUNNING]
        sheet.settings["jobs"] = len(waiting) + len(running)
        if waiting or running:
            # The next step is under way, and numbers that change by the second are not worth computing again.
            blocks = [block for block in blocks if block and not block.get("advice")]
            sheet.settings["outdated"] = sheet.incomplete
        ended = [
            page.section(f"{job.label}: {job.state}", *job.blocks, folded=True)
            for job in recent
            if job.state != jobs.RUNNING
        ]
        if recent and recent[0].state == jobs.FAILED:
            running.append(page.notice(f"{recent[0].label}: {recent[0].error}", tone="warning"))
        return [*running, *waiting, *blocks, page.section("Recent jobs", *ended) if ended else None]


def start_by_importing(why: str) -> page.Block:
    return next_step(f"{why} Import a card, a folder or a label file.", "Import", page.prompt("import_source"))


def start_by_predicting() -> page.Block:
    return next_step("No detector has looked at these images yet.", "Predict", page.prompt("predict"))


def export_queue(name: str | None) -> page.Action:
    """A queue alone would make a detector forget the rest, so the earlier training images go with it."""
    return page.prompt("export", tag=name, replay_all=True)


def next_step(words: str, label: str, action: page.Action) -> page.Block:
    return page.notice(words, page.button(label, action, primary=True)) | {"advice": True}
