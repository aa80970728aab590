"""The Repeats panel."""

from typing import Any

import fiftyone as fo
from fiftyone.operators import ExecutionContext

import wildfo
from wildfo import store
from wildfo.display import cell_text, counted
from wildfo.store import flags
from wildfo.workflows import overview

from .. import page
from .base import Panel, Sheet, next_step, start_by_predicting

MAX_SHOWN_GROUPS = 40


class RepeatsPanel(Panel):
    """Spots that fire again and again. Look at each group once, and suppress it if it is a rock or a branch."""

    title, icon = "Repeats", "filter_none"

    def draw(self, sheet: Sheet) -> list[page.Block | None]:
        if not sheet.runs:
            return [start_by_predicting()]
        search = page.prompt("find_repeats")
        if (kept := overview.kept_repeats(sheet.dataset)) is None:
            return [next_step("A rock or a branch can fool a detector in every frame.", "Find repeats", search)]
        spots = flags.SPOTS.read(sheet.dataset)
        # A run or a deployment may have been renamed since the search.
        groups = [g | {"run": spot.run, "deployment": spot.deployment} for g in kept if (spot := spots.get(g["id"]))]
        shown = groups[(first := sheet.ctx.panel.get_state("first", 0) % max(len(groups), 1)) :][:MAX_SHOWN_GROUPS]
        examples = store.Selection(sheet.dataset).only(each for group in shown for each in group["example_ids"])
        pictures = {row["id"]: row for row in store.read(examples, ("filepath", "width", "height")).table.to_dicts()}
        confirmed = sum(spots[group["id"]].confirmed for group in groups)
        more = page.event("on_setting", name="first", value=first + len(shown))
        return [
            page.notice(
                f"{counted(len(groups), 'group')}, {confirmed:,} suppressed. A rock has a sameness near 1.",
                page.button("Search again", search),
            ),
            *(_card(group, spots[group["id"]].confirmed, pictures) for group in shown),
            page.row(page.button("Next groups", more)) if len(groups) > len(shown) else None,
        ]

    def images(self, sheet: Sheet, **which: Any) -> fo.DatasetView:
        spot = flags.SPOTS.read(sheet.dataset)[which["group"]]
        sheet.ctx.ops.set_active_fields([spot.run])
        return sheet.listed(overview.images_at(sheet.dataset, spot))

    def on_switch(self, ctx: ExecutionContext) -> None:
        verb = wildfo.suppress_repeats if ctx.params["suppress"] else wildfo.restore_repeats
        ctx.ops.notify(str(verb(ctx.dataset, groups=ctx.params["group"])), variant="success")
        ctx.ops.reload_samples()


def _card(group: dict, confirmed: bool, pictures: dict[str, dict]) -> page.Block:
    title = f"{group['label']} at {group['deployment']}"
    show = page.show(group=group["id"])
    crops = [pictures[each] | {"xywh": group["xywh"]} for each in group["example_ids"] if each in pictures]
    switch = page.event("on_switch", group=group["id"], suppress=not confirmed)
    return page.section(
        title,
        {"type": "crops", "crops": crops, "on": show, "title": title, "faded": confirmed},
        page.row(
            page.button("Restore" if confirmed else "Suppress", switch, primary=not confirmed),
            page.button("Show the images", show) | {"title": title},
            page.hint("Suppressed") if confirmed else None,
        ),
        about=f"{group['run']}; {counted(group['sequences'], 'sequence')}; sameness {cell_text(group['sameness'])}",
    )
