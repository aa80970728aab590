"""The Survey panel."""

import math
from typing import Any

import fiftyone as fo

from wildfo import store
from wildfo.display import counted
from wildfo.records import TRUTH, RunInfo
from wildfo.store import evaluations, rounds, states, summaries
from wildfo.workflows import overview
from wildfo.workflows.overview import Survey

from .. import page
from .base import Panel, Sheet, export_queue, next_step, start_by_importing, start_by_predicting

SITE_COLOUR = "#3d9bff"
TICKS = 6


class SurveyPanel(Panel):
    """What is imported, labelled and processed, where and when. Click any number or mark to see its images."""

    title, icon = "Survey", "travel_explore"

    def draw(self, sheet: Sheet) -> list[page.Block | None]:
        run = sheet.run
        if (survey := sheet.latest(overview.survey(sheet.dataset, run, wait=sheet.wait))) is None:
            return [page.meter("Counting the images", 0, None)]
        if not survey.images:
            return [start_by_importing("This dataset is empty.")]
        return [
            _advice(sheet, survey),
            _totals(survey, run),
            page.row(page.choice("run", "Run", sheet.runs, run and run.name)),
            page.columns(_species(sheet, survey), _sites(survey)),
            _timeline(sheet, survey),
            _activity(survey),
        ]

    def images(self, sheet: Sheet, **which: Any) -> fo.DatasetView:
        return overview.images(sheet.dataset, sheet.run, **which)


def _advice(sheet: Sheet, survey: Survey) -> page.Block:
    """The first step of the loop that is still open."""
    dataset, run = sheet.dataset, sheet.run
    if run is None:
        return start_by_predicting()
    if run.weights_hash and (waiting := survey.states[overview.WAITING]):
        again = page.prompt("predict", models=[f"{run.name}={run.model}"])
        return next_step(f"{run.name} has not seen {counted(waiting, 'image')} yet.", "Predict", again)
    if survey.states[states.BOXED] and not evaluations.stored_evaluations(dataset):
        return next_step("There are labels to score the runs against.", "Evaluate", page.prompt("evaluate"))
    if not (queues := summaries.queues(dataset)):
        return next_step("Find the images that are most worth your time.", "Mine", page.prompt("mine"))
    if left := sum(not each.reviewed for each in overview.queue(dataset, queues[-1], None)):
        words = f"The queue “{queues[-1]}” has {counted(left, 'image')} to review."
        return next_step(words, "Review", page.execute("review", queue=queues[-1]))
    if not overview.splits(dataset)["val"]:
        return next_step("Training needs images that are held out for testing.", "Split", page.prompt("split"))
    done = rounds.read(dataset)
    if not done or done[-1].export_id in {(each.trained_on or {}).get("export_id") for each in sheet.runs.values()}:
        return next_step("The queue is reviewed.", "Export for training", export_queue(queues[-1]))
    return next_step("A training set is exported.", "Train", page.train_on(done[-1].folder))


def _totals(survey: Survey, run: RunInfo | None) -> page.Block:
    cells = [page.cell(survey.images, page.show(), label="images", title="all images")]
    for state, count in survey.states.items():
        of_run = state in (overview.PROCESSED, overview.WAITING)
        if (count or state in (states.BOXED, states.NO_LABEL, overview.FAILED)) and (run or not of_run):
            title = f"{state} by {run.name}" if of_run and run else state
            alarm = state == overview.FAILED and count > 0
            cells.append(page.cell(count, page.show(state=state), label=state, title=title, alarm=alarm))
    return page.tiles(cells)


def _species(sheet: Sheet, survey: Survey) -> page.Block:
    if not survey.species:
        return page.section("Species", page.hint("Nothing is labelled or detected yet."))
    colours, run = sheet.colours(), sheet.run
    sides = [("labelled", colours[TRUTH], survey.labelled)] if survey.labelled else []
    sides += [(f"only by {run.name}", colours[run.name], survey.predicted)] if run and survey.predicted else []
    rows = [
        (
            page.cell(name, page.show(species=name)),
            [
                page.cell(
                    counts[name],
                    page.show(species=name, labelled=counts is survey.labelled),
                    value=counts[name],
                    title=f"{name}, {side}",
                )
                for side, _, counts in sides
            ],
        )
        for name in survey.species
    ]
    chart = page.bars({side: colour for side, colour, _ in sides}, rows, stacked=True)
    return page.section("Species", chart, about="images")


def _sites(survey: Survey) -> page.Block | None:
    if not survey.sites:
        return None
    largest, chart = max(survey.sites.values()), None
    if survey.places:
        latitudes, longitudes = zip(*survey.places.values(), strict=True)
        wrap = 360 if max(longitudes) - min(longitudes) > 180 else 0  # Sites on both sides of the date line.
        points = [
            page.cell(
                site,
                page.show(site=site),
                x=place.longitude + wrap * (place.longitude < 0),
                y=place.latitude,
                size=survey.sites[site] / largest,
                title=f"{site}: {counted(survey.sites[site], 'image')}",
            )
            for site, place in survey.places.items()
        ]
        aspect = max(math.cos(math.radians(latitudes[0])), 0.05)
        chart = page.plot("longitude", "latitude", [{"colour": SITE_COLOUR, "points": points}], aspect=aspect)
    rows = [
        (page.cell(site, page.show(site=site)), [page.cell(count, page.show(site=site), value=count, title=site)])
        for site, count in survey.sites.items()
        if site not in survey.places
    ]
    if not rows:
        return page.section("Sites", chart, about="by number of images")
    locate = page.row(page.button("Add coordinates", page.prompt("edit_deployment")))
    return page.section("Sites", chart, page.bars({"": SITE_COLOUR}, rows), locate, about="images")


def _timeline(sheet: Sheet, survey: Survey) -> page.Block | None:
    if not (calendar := survey.calendar) or not survey.timeline:
        return None
    outside = {-1: "earlier", calendar.count: "later"}
    used = {period for counts in survey.timeline.values() for period in counts}
    periods = sorted({*range(calendar.count), *used})
    step, across = math.ceil(calendar.count / TICKS), []
    for period in periods:
        start = calendar.start(period)
        tick = "" if period in outside or period % step else f"{start.day} {start:%b %y}"
        title = outside.get(period) or (f"{calendar.days} days from {start}" if calendar.days > 1 else str(start))
        across.append(page.cell(tick, page.show(period=period), title=title))
    down = [page.cell(name or "(none)", page.show(deployment=name)) for name in survey.timeline]
    counts = [[each.get(period, 0) for period in periods] for each in survey.timeline.values()]
    doubts = [
        page.notice(f"{name}: {each.clock_warning}", _correct(name), tone="warning")
        for name, each in store.DEPLOYMENTS.read(sheet.dataset).items()
        if each.clock_warning
    ]
    if len(doubts) > 1:
        doubts = [page.section(f"{len(doubts)} deployments have a doubtful clock", *doubts, folded=True)]
    about = "images per day" if calendar.days == 1 else f"images per {calendar.days} days"
    return page.section("Deployments", page.matrix(across, down, counts, unit="images"), *doubts, about=about)


def _correct(deployment: str) -> page.Block:
    return page.button("Correct the clock", page.prompt("correct_clock", deployment=deployment))


def _activity(survey: Survey) -> page.Block | None:
    if not (species := [name for name in survey.species if name in survey.activity]):
        return None
    across = [
        page.cell("" if hour % 3 else f"{hour}:00", page.show(hour=hour), title=f"{hour}:00 to {hour + 1}:00")
        for hour in overview.HOURS
    ]
    down = [page.cell(name, page.show(species=name)) for name in species]
    chart = page.matrix(across, down, [survey.activity[name] for name in species], per_row=True, unit="images")
    tables = page.row(page.button("Survey tables", page.prompt("survey_tables")))
    return page.section("Daily activity", chart, tables, about="images by the camera's hour, shaded per species")
