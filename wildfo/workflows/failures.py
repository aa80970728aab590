"""Failures of the database and the disk as a WildfoError, whichever library met them."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from wildfo.errors import WildfoError


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can mend, or None for a fault in wildfo itself."""
    if isinstance(error, WildfoError):
        return str(error)
    if "wildfo.store" in sys.modules:  # Otherwise there is no database, and importing the store takes seconds.
        from wildfo.store.mongod import failure

        if message := failure(error):
            return message
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename  # A failed copy names its source first.
        return f"{error.strerror}: {path}" if path else error.strerror
    return None


@cache
def as_verb(step: Callable[..., Any]) -> Callable[..., Any]:
    """A step as the package offers it: what `explain` has words for is raised as a WildfoError."""

    @wraps(step)
    def verb(*arguments: Any, **options: Any) -> Any:
        try:
            return step(*arguments, **options)
        except Exception as error:
            if isinstance(error, WildfoError) or (message := explain(error)) is None:
                raise
            raise WildfoError(message) from error

    verb.__module__ = "wildfo"  # Where pickle must look for it.
    return verb
