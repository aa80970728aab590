"""Bringing data in, and mending what is known about it."""

from collections.abc import Iterator

from fiftyone.core.utils import to_slug

from wildfo import store
from wildfo.errors import UsageError, WildfoError
from wildfo.formats.folder import Layout
from wildfo.formats.recipes import recipes
from wildfo.formats.values import offset_text
from wildfo.survey import clocks
from wildfo.workflows import importing

from .. import page
from ..forms import HALF, Form
from ..step import Step

FRAMES = {
    "motion": "Where something moves",
    "posture": "When the posture changes",
    "rate": "At a fixed rate",
    importing.NO_FRAMES: "Leave clips out",
}


class Import(Step):
    """Cards, folders, videos, label files or other tools' results. Repeating it adds only what is new."""

    verb, label = "import_source", "Import"

    def ask(self, form: Form) -> None:
        kinds = {"folder": "A card or folder", "file": "A label file or archive", "recipe": "A public dataset"}
        if (kind := form.radio("kind", "From", kinds, keep=False)) == "recipe":
            public = {name: f"{recipe.title} ({recipe.licence})" for name, recipe in recipes().items()}
            source = form.choice("recipe", "Public dataset", public, required=True, keep=False)
        else:
            source = form.existing("source", kind.title(), folder=kind == "folder", required=True, keep=False)
        form.target = [source]
        # A label file usually belongs to the open dataset. A card may not, and could not be taken out again.
        current, known = form.ctx.dataset_name if kind == "file" else None, store.dataset_names()
        about = "A new name, or a dataset to add to. Empty: named after the source"
        name = form.choice("dataset", "Into the dataset", known, other=True, default=current, about=about)
        if source:
            with form.checking("dataset"):
                form.options["dataset"] = name = _valid_name(name or importing.default_name(source))
                form.say(f"This {'adds to the' if name in known else 'makes a new'} dataset {name}.")
        if kind == "folder":
            about = "What the levels of folders stand for, such as site/species. Empty: site/deployment"
            if layout := form.text("layout", "Folder layout", about=about):
                with form.checking("layout"):
                    Layout.parse(layout)
        elif kind == "file":
            form.existing("media_root", "Images' folder", folder=True, about="If they are not beside the file")
        form.more()
        form.choice("format", "Format", importing.FORMATS, about="Empty: recognised", width=HALF)
        form.text("as_run", "Store the boxes as a run", about="Its name. Empty: as labels", width=HALF)
        form.text("site", "Site", about="For a card that does not say", width=HALF)
        form.text("deployment", "Deployment", about="For a card that does not say", width=HALF)
        if form.choice("frames", "Frames from videos", FRAMES, width=HALF) == "rate":
            form.number("frame_rate", "Frames a second", 0.001, None, width=HALF)
        form.choice("orientation", "Boxes were drawn on images as", ("displayed", "stored"), width=HALF)
        form.text("encoding", "Encoding of tables", width=HALF)
        if order := form.choice("dates", "Dates in tables", ("day first", "month first"), keep=False, width=HALF):
            form.options["day_first"] = order == "day first"
        form.pairs("columns", "Columns of a table", "species=Art; site=Standort")

    def dataset_name(self, form: Form) -> str:
        return form.options.get("dataset", "")

    def buttons(self, form: Form, result: importing.Imported) -> list[page.Block]:
        return [page.button("Predict", page.prompt("predict"), primary=True)]

    def afterwards(self, form: Form, result: importing.Imported) -> Iterator[object]:
        if result.dataset != form.ctx.dataset_name:
            yield form.ctx.trigger(page.ACT, {"dataset": result.dataset, **page.workspace("Survey")})


class ListDeployments(Step):
    """Each camera's stay: site, dates, coordinates and clock."""

    verb, label = "list_deployments", "List deployments"
    changes = long = False

    def ask(self, form: Form) -> None:
        form.images(tags=False)


class EditDeployment(Step):
    """Set a deployment's site, coordinates, dates, UTC offset or outages. Empty fields stay as they are."""

    verb, label = "edit_deployment", "Edit a deployment"
    long = False

    def ask(self, form: Form) -> None:
        if not (name := choose_deployment(form)):
            return
        now = store.DEPLOYMENTS.read(form.dataset)[name]
        latitude, longitude = now.location or (None, None)
        offset = None if now.utc_offset is None else offset_text(now.utc_offset)
        form.text("site", "Site", about=_present(now.site), width=HALF)
        form.text("utc_offset", "UTC offset, as in +02:00", about=_present(offset), width=HALF)
        form.number("latitude", "Latitude", -90, 90, about=_present(latitude), width=HALF)
        form.number("longitude", "Longitude", -180, 180, about=_present(longitude), width=HALF)
        for edge, value in {"start": now.start, "end": now.end}.items():
            if typed := form.text(edge, f"{edge.title()}, as in 2024-05-31 08:00", about=_present(value), width=HALF):
                with form.checking(edge):
                    clocks.typed_time(typed)
        present = "; ".join(f"{start} to {end}" for start, end in now.outages) or None
        about = f"As in 2024-06-01 to 2024-06-09, separated by ; or the word none. {_present(present)}"
        if typed := form.text("outages", "Outages", about=about):
            with form.checking("outages"):
                form.options["outages"] = _periods(typed)


class CorrectClock(Step):
    """Shift the times of a deployment whose camera clock was wrong. It can be undone."""

    verb, label = "correct_clock", "Correct a clock"
    long = False

    def ask(self, form: Form) -> None:
        name = choose_deployment(form)
        if warning := name and store.DEPLOYMENTS.read(form.dataset)[name].clock_warning:
            form.say(warning)
        ways = {"first_photo": "First photo's real time", "shift": "A shift", "undo": "Undo"}
        if (way := form.radio("way", "Correct by", ways, keep=False)) == "undo":
            form.options["undo"] = True
        elif typed := form.text(
            way, ways[way], about="As in +1h or -2d 30m" if way == "shift" else "As in 2024-05-31 08:15", required=True
        ):
            with form.checking(way):
                (clocks.parse_shift if way == "shift" else clocks.typed_time)(typed)


class Relocate(Step):
    """Point the dataset at a drive or folder that has moved. Each file is checked."""

    verb, label = "relocate", "Find moved images"

    def ask(self, form: Form) -> None:
        form.images(tags=False)
        form.existing("new_root", "The folder's new place", folder=True, required=True)
        form.text("old_root", "Its old path", about="Only for a folder below the one that was imported")


def choose_deployment(form: Form) -> str | None:
    form.whole_dataset()
    if not (known := store.DEPLOYMENTS.read(form.dataset)):
        raise WildfoError("This dataset has no deployments. They come from a card's folders, or from a CSV.")
    name = form.choice("deployment", "Deployment", sorted(known), required=True)
    return name if name in known else None


def _present(value: object) -> str:
    return "Not set" if value is None else f"Now {value}"


def _valid_name(name: str) -> str:
    try:
        to_slug(name)
    except ValueError:
        raise UsageError(f"{name!r} cannot name a dataset. Use letters or digits.") from None
    return name


def _periods(typed: str) -> list[tuple[object, ...]]:
    periods = [] if typed.lower() == "none" else [part.split(" to ") for part in typed.split(";") if part.strip()]
    if any(len(period) != 2 for period in periods):
        raise UsageError("Write each outage as its start, the word `to`, and its end.")
    return [tuple(clocks.typed_time(edge.strip()) for edge in period) for period in periods]
