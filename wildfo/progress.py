"""Progress of long work. Steps report it; the command line and the App each listen in their own way."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int | None], None]

REPORT_SECONDS = 0.2

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(stage, done, total)` for the work that this thread does inside the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, done: int = 0, total: int | None = None) -> None:
    """Tell the listener, if there is one, how far a stage has come."""
    if listener := _listener.get():
        listener(stage, done, total)


def track(items: Iterable[T], stage: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, reporting a few times a second."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    report(stage, 0, total)
    done, due = 0, monotonic() + REPORT_SECONDS
    for done, item in enumerate(items, 1):
        yield item
        if (now := monotonic()) >= due:
            report(stage, done, total)
            due = now + REPORT_SECONDS
    report(stage, done, done)
