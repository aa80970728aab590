"""Importing FiftyOne without the libraries that only its plots, scores and archives use."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from wildfo.memory import rare_gc

_LIBRARIES = (
    *("sklearn", "sklearn.linear_model", "sklearn.metrics"),
    *("plotly", "plotly.colors", "plotly.express", "plotly.graph_objects", "plotly.subplots"),
    "py7zr",
)
"""FiftyOne imports each as a whole module, and looks inside only when a function runs."""


class _Deferred(ModuleType):
    """Imports its module at the first look inside. importlib's LazyLoader does so at the next `import` already."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__spec__ = ModuleSpec(name, None)  # For libraries that ask `find_spec` whether it is installed.

    def __getattr__(self, name: str) -> Any:
        if isinstance(below := sys.modules.get(f"{self.__name__}.{name}"), _Deferred):
            return below
        _withdraw()
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def deferring() -> Iterator[None]:
    """Modules that are imported in this block get stand-ins. Every later import gets the library itself."""
    absent = [name for name in _LIBRARIES if not {"fiftyone", name.partition(".")[0]} & sys.modules.keys()]
    sys.modules.update({name: _Deferred(name) for name in absent})
    try:
        with rare_gc():
            yield
    finally:
        _withdraw()


def _withdraw() -> None:
    for name in _LIBRARIES:
        if isinstance(sys.modules.get(name), _Deferred):
            del sys.modules[name]
