"""Forms whose fields are the arguments of a workflow. Asking for a field also gives its present value."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import fiftyone as fo
from fiftyone.core.utils import to_slug
from fiftyone.operators import ExecutionContext, types

from wildfo import store
from wildfo.display import counted
from wildfo.errors import UsageError, WildfoError
from wildfo.store import summaries
from wildfo.store.datasets import checked
from wildfo.workflows.failures import explain

HALF, THIRD = 6, 4
"""Widths of a field, in twelfths."""

_FIELDS = {
    "as": "as_run",
    "column": "columns",
    "contributor": "contributors",
    "day-first": "dates",
    "for": "purpose",
    "from": "old_root",
    "model": "models",
    "run": "runs",
}
"""The fields that are not named like their option on the command line."""

Options = Mapping[str, str] | Iterable[str]
"""Values, perhaps each with its description."""


def current_view(ctx: ExecutionContext) -> fo.DatasetView:
    """What the grid shows."""
    if ctx.request_params.get("view"):
        ctx.request_params.pop("view_name", None)  # Given a saved view's name, FiftyOne drops the sidebar's filters.
    return ctx.view


class Form:
    """Collects the App's inputs and, from what the user has entered so far, the arguments of the call."""

    def __init__(self, ctx: ExecutionContext, verb: Callable[..., object] | None) -> None:
        self.ctx = ctx
        self.inputs = types.Object()
        self.target: list[object] = []
        """The call's first argument, if a field gives it."""
        self.options: dict[str, Any] = {}
        parameters = inspect.signature(verb).parameters.values() if verb else ()
        self._defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        self._shown = True
        self._labels: dict[str, str] = {}

    @property
    def dataset(self) -> fo.Dataset:
        if self.ctx.dataset is None:
            raise WildfoError("Open a dataset first, or import one.")
        return checked(self.ctx.dataset)

    def whole_dataset(self) -> None:
        self.target = [self.dataset]

    def images(self, *, tags: bool = True) -> None:
        """The selection if there is one, else the current view, else the dataset."""
        ctx, scopes = self.ctx, {}
        if ctx.selected:
            scopes["selected"] = f"The {counted(len(ctx.selected), 'selected tile')}"
        if ctx.has_custom_view:
            scopes["view"] = "The current view"
        self.whole_dataset()
        if scopes:
            scope = self.radio("images", "Images", scopes | {"dataset": "The whole dataset"}, keep=False)
            if scope != "dataset":
                view = current_view(ctx)
                self.target = [view.select(ctx.selected) if scope == "selected" else view]
        if tags and (known := summaries.tags(self.dataset)):
            self.choice("tag", "Only images tagged", known, about="Optional: a split, or a mined queue")

    def runs(self, name: str = "runs", *, one: bool = False, about: str | None = None) -> Any:
        """Some runs, by default all; or `one`, by default the newest."""
        names = [run.name for run in store.find_runs(self.dataset)]
        if one:
            return self.choice(name, "Run", names, default=names[-1], about=about)
        return self.several(name, "Runs", names, about=about or "Empty: all that fit") if names[1:] else None

    def more(self) -> None:
        """Fold the fields that follow. While they are folded, each has its default."""
        self._shown = self.flag("more", "More options", keep=False, view=types.SwitchView())

    def text(self, name: str, label: str, **details: Any) -> Any:
        return self._ask(name, label, types.String(), read=lambda value: value.strip(), **details)

    def number(self, name: str, label: str, low: float = 0, high: float | None = 1, **details: Any) -> Any:
        return self._ask(name, label, types.Number(min=low, max=high, float=True), **details)

    def integer(self, name: str, label: str, low: int = 1, **details: Any) -> Any:
        return self._ask(name, label, types.Number(min=low, int=True), **details)

    def flag(self, name: str, label: str, **details: Any) -> bool:
        return bool(self._ask(name, label, types.Boolean(), **{"view": types.CheckboxView(), **details}))

    def choice(self, name: str, label: str, options: Options, *, other: bool = False, **details: Any) -> Any:
        """One of the options or, with `other`, whatever is typed."""
        view = _choices(types.AutocompleteView(allow_user_input=other), options)
        return self._ask(name, label, types.String() if other else types.Enum(view.values()), view=view, **details)

    def several(self, name: str, label: str, options: Options, *, other: bool = False, **details: Any) -> Any:
        view = _choices(types.AutocompleteView(multiple=True, allow_user_input=other, allow_duplicates=False), options)
        return self._ask(name, label, types.List(types.String()), view=view, **details)

    def radio(self, name: str, label: str, options: Mapping[str, str], **details: Any) -> Any:
        """`options` has the label of each value. The first is the default."""
        view = types.RadioGroup(orientation="horizontal" if sum(map(len, options.values())) < 70 else "vertical")
        for value, words in options.items():
            view.add_choice(value, label=words)
        details = {"default": next(iter(options)), **details}
        return self._ask(name, label, types.Enum(list(options)), view=view, **details)

    def pairs(self, name: str, label: str, example: str, **details: Any) -> Any:
        """A mapping, typed as `a=b; c=d`."""

        def read(typed: str) -> dict[str, str]:
            pairs = [[side.strip() for side in pair.split("=", 1)] for pair in typed.split(";") if pair.strip()]
            if not all(len(pair) == 2 and all(pair) for pair in pairs):
                raise UsageError(f"Write pairs with = and separate them with ; as in {example}")
            return {pair[0]: pair[1] for pair in pairs}

        return self._ask(name, label, types.String(), read=read, view=types.View(placeholder=example), **details)

    def existing(self, name: str, label: str, *, folder: bool = False, **details: Any) -> Any:
        """A path that is there, typed or browsed to."""

        def read(picked: Mapping[str, str]) -> Path | None:
            path = _absolute(picked["absolute_path"]) if picked.get("absolute_path") else None
            if path and not path.exists():
                raise UsageError(f"There is nothing at {path}.")
            return path

        view = types.FileExplorerView(choose_dir=folder, button_label="Browse")
        return self._ask(name, label, types.File(), read=read, view=view, **details)

    def new_path(self, name: str, label: str, stem: str, suffix: str = "", *, reuse: bool = False, **more: Any) -> Any:
        """Where to write, by default under ~/wildfo. With `reuse`, the step itself judges a path that is in use."""

        def read(typed: str) -> Path:
            path = _absolute(typed)
            if not reuse and path.exists() and (path.is_file() or any(path.iterdir())):
                raise UsageError(f"{path} is in use. Choose a new name.")
            return path

        parent = Path.home() / "wildfo" / (to_slug(self.ctx.dataset.name) if self.ctx.dataset is not None else "")
        free = next(path for number in count(1) if not (path := parent / f"{stem}-{number}{suffix}").exists())
        return self._ask(name, label, types.String(), read=read, default=str(free), required=True, **more)

    def draw(self, name: str, picture: str | None, polygons: Iterable[object]) -> None:
        """A picture in which clicks add corners to the text field `name`."""
        if picture:
            view = types.View(component="WildfoZones", field=name, picture=picture, polygons=list(polygons))
            self.inputs.view("picture", view)

    def say(self, words: str, *, blocking: bool = False) -> None:
        """A line of advice or, if `blocking`, why the step cannot run."""
        view = (types.Warning if blocking else types.Notice)(label=_plain(words))
        self.inputs.view(f"note{len(self.inputs.properties)}", view, invalid=blocking)

    def reworded(self, words: str) -> str:
        """A workflow's words name options of the command line. Name this form's fields instead."""

        def field(found: re.Match[str]) -> str:
            option = found["option"] or ""
            names = (option.replace("-", "_"), _FIELDS.get(option, ""))
            return next((self._labels[name] for name in names if name in self._labels), found[0])

        # A whole command, in backticks, stays as it is.
        return re.sub(r"`[^`]*`|(?<![^\s(])--(?P<option>[a-z][a-z-]*)( or --month-first)?", field, words)

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Show what the block finds wrong under a field, and keep the form from being sent."""
        try:
            yield
        except (WildfoError, OSError) as error:
            field = self.inputs.get_property(name)
            field.invalid, field.error_message = True, self.reworded(explain(error) or str(error))

    def _ask(
        self,
        name: str,
        label: str,
        kind: types.BaseType,
        *,
        about: str | None = None,
        default: object = None,
        required: bool = False,
        keep: bool = True,
        width: int | None = None,
        read: Callable[[Any], object] | None = None,
        view: types.View | None = None,
    ) -> Any:
        """`keep=False` is for a field that steers the form and is no argument. `read` parses and checks a value."""
        quoted = f"“{re.split(r' [(]|, as ', label)[0]}”"
        self._labels[name] = quoted if self._shown else f"“More options” > {quoted}"
        if not self._shown:
            return None
        default = self._defaults.get(name) if default is None else default
        field = self.inputs.define_property(
            name,
            kind,
            label=label,
            description=about and _plain(about),
            default=default,
            required=required and default is None,
            view=view,
        )
        field.view.space = width
        if isinstance(kind, types.Number) and not required and not about:
            field.view.placeholder = "default"
        entered = self.ctx.params.get(name)
        value = default if entered in (None, "", []) else entered
        if read and value is not None:
            with self.checking(name):
                entered, value = value, None
                value = read(entered)
        if value in (None, "", []):
            if required and not field.invalid:
                field.invalid, field.error_message = True, "This is needed."
            return None
        if keep:
            self.options[name] = value
        return value


def _choices(view: types.Choices, options: Options) -> types.Choices:
    for value in options:
        view.add_choice(value, label=value, description=options[value] if isinstance(options, Mapping) else None)
    return view


def _plain(words: str) -> str:
    """The App reads descriptions and notices as Markdown."""
    return re.sub(r"[\\`*_<>\[\]!#~|:]", lambda sign: f"\\{sign[0]}", words)


def _absolute(typed: str) -> Path:
    # Windows' "Copy as path" adds the quotes. A relative path would start from the server's own folder.
    path = Path(typed.strip().strip('"')).expanduser()
    if not path.is_absolute():
        raise UsageError(f"Give the whole path, as in {Path.home() / path}")
    return path
