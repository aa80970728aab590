"""The Curate panel."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import fiftyone as fo

from wildfo import store
from wildfo.display import cell_text
from wildfo.records import TRUTH
from wildfo.store import rounds, summaries
from wildfo.workflows import overview
from wildfo.workflows.overview import Queued

from .. import page
from .base import Panel, Sheet, export_queue, next_step, start_by_predicting

OPEN_COLOUR = "#8f9aa8"
NOTHING, NO_SITE = "(nothing)", "(no site)"
FACETS: dict[str, Callable[[Queued], Iterable[str]]] = {
    "reason": lambda image: image.reasons,
    "species": lambda image: image.names or [NOTHING],
    "site": lambda image: [image.site or NO_SITE],
}
LEAKS = {"duplicates": "duplicate images", "sequences": "sequences", "sites": "sites"}


class CuratePanel(Panel):
    """The mined queue, the split and the training rounds. Click any number or mark to see its images."""

    title, icon = "Curate", "fact_check"

    def draw(self, sheet: Sheet) -> list[page.Block | None]:
        name = sheet.setting("queue", queues := summaries.queues(sheet.dataset))
        if name:
            top = _queue(sheet, name, queues)
        elif sheet.runs:
            top = [next_step("Mining picks the images most worth your time.", "Mine", page.prompt("mine"))]
        else:
            top = [start_by_predicting()]
        return [*top, _split(sheet), _rounds(sheet, name)]

    def images(self, sheet: Sheet, **which: Any) -> fo.DatasetView:
        dataset = sheet.dataset
        if number := which.get("round"):
            chosen = [each for each in rounds.read(dataset) if each.number == number]
            return sheet.listed(rounds.trained_on(dataset, chosen).sort().to_list())
        if (name := which.pop("queue", None)) is None:
            return overview.images(dataset, None, **which)
        if not which:
            return dataset.load_saved_view(name)
        reviewed = which.pop("reviewed", None)
        return sheet.listed(
            [
                image.id
                for image in overview.queue(dataset, name, sheet.run)
                if reviewed in (None, image.reviewed) and all(which[facet] in FACETS[facet](image) for facet in which)
            ]
        )


def _queue(sheet: Sheet, name: str, queues: list[str]) -> list[page.Block | None]:
    images = overview.queue(sheet.dataset, name, sheet.run)
    done = sum(image.reviewed for image in images)
    counts = {"in the queue": (len(images), {}), "reviewed": (done, {"reviewed": True})}
    counts["to review"] = len(images) - done, {"reviewed": False}
    series = {"reviewed": sheet.colours()[TRUTH], "to review": OPEN_COLOUR}

    def chart(title: str, facet: str, **options: object) -> page.Block:
        tally = Counter((value, image.reviewed) for image in images for value in FACETS[facet](image))
        rows = [
            (
                page.cell(value, page.show(queue=name, **{facet: value})),
                [
                    page.cell(
                        tally[value, reviewed],
                        page.show(queue=name, reviewed=reviewed, **{facet: value}),
                        value=tally[value, reviewed],
                        title=f"{value}, {words}",
                    )
                    for words, reviewed in zip(series, (True, False), strict=True)
                ],
            )
            for value, _ in Counter(value for image in images for value in FACETS[facet](image)).most_common(
                page.MAX_ROWS
            )
        ]
        return page.section(title, page.bars(series, rows, stacked=True, **options), about="images")

    finished = done == len(images)
    actions = page.row(
        page.choice("queue", "Queue", queues, name),
        page.button("Review", page.execute("review", queue=name), primary=not finished),
        page.button("Export", export_queue(name), primary=finished),
        page.button("Mine again", page.prompt("mine")),
    )
    tiles = page.tiles(
        page.cell(count, page.show(queue=name, **which), label=words, title=f"{name}: {words}")
        for words, (count, which) in counts.items()
    )
    about = sheet.dataset.get_saved_view_info(name)["description"]
    return [
        page.section(f"Queue: {name}", tiles, page.meter("", done, len(images)), actions, about=about),
        chart("Why they were picked", "reason", wide=True) if any(image.reasons for image in images) else None,
        page.columns(
            chart("Species", "species", legend=False),
            chart("Sites", "site", legend=False) if any(each.site for each in images) else None,
        ),
    ]


def _split(sheet: Sheet) -> page.Block:
    sizes = overview.splits(sheet.dataset)
    split = page.button("Split", page.prompt("split"))
    if not any(sizes.values()):
        return page.section("Split", page.notice("Nothing is held out for validation and testing yet.", split))
    cells = [page.cell(count, page.show(tag=name), label=name, title=name) for name, count in sizes.items() if count]
    if rest := len(sheet.dataset) - store.Selection(sheet.dataset).tagged(*sizes).count():
        cells.insert(0, page.cell(rest, page.show(tag=None), label="untagged: go to train", title="no split"))
    audit = page.prompt("audit")
    if (leaks := sheet.latest(overview.leaks(sheet.dataset, sizes, wait=sheet.wait))) is None:
        verdict = page.meter("Looking for leaks", 0, None)
    elif found := [f"{words}: {leaks[kind]['groups']:,}" for kind, words in LEAKS.items() if leaks[kind]["groups"]]:
        words = f"Shared between splits. {'; '.join(found).capitalize()}."
        verdict = page.notice(words, page.button("Show the leaks", audit), tone="warning")
    else:
        verdict = page.hint("No site, sequence or exact duplicate is shared between splits.")
    return page.section("Split", page.tiles(cells), verdict, page.row(split, page.button("Audit", audit)))


def _rounds(sheet: Sheet, queue: str | None) -> page.Block:
    if not (exports := rounds.read(sheet.dataset)):
        export = page.button("Export", export_queue(queue))
        return page.section("Rounds", page.notice("Each training export is a round, with its gain shown here.", export))
    scored = sheet.latest(overview.rounds(sheet.dataset, wait=sheet.wait)) or {"outcomes": [], "scored_on": None}
    rows = []
    for each in exports:
        show, title = page.show(round=each.number), f"training images of round {each.number}"
        start = [
            f"{each.number}",
            page.cell(each.images.get("train", 0), show, title=title, note=f"{each.added:,} new"),
        ]
        outcomes = [outcome for outcome in scored["outcomes"] if outcome["round"] == each.number]
        for outcome in outcomes:
            gain = page.cell(None)
            if outcome["gain"] is not None:
                note = f"{outcome['verdict']}, against {outcome['against']}"
                gain = page.cell(f"{outcome['gain']:+.3f}", interval=outcome["interval"], note=note)
            score = page.cell(
                cell_text(outcome["map50"]), page.show(tag=scored["scored_on"]), title=scored["scored_on"]
            )
            rows.append([*start, outcome["run"], score, gain])
        if not outcomes:
            rows.append([*start, page.cell("Train…", page.train_on(each.folder), link=True), None, None])
    about = scored["scored_on"] and f"scored on {scored['scored_on']}"
    return page.section("Rounds", page.table(["round", "training images", "run", "mAP50", "gain"], rows), about=about)
