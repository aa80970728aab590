"""The errors that users see. Each message names the cause and what to do."""


class WildfoError(Exception):
    """A step could not be done."""


class UsageError(WildfoError):
    """A step was asked for with arguments that cannot work."""


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can mend, or None for a fault in wildfo itself."""
    if isinstance(error, WildfoError):
        return str(error)
    # Told by module name: only the store may import the database driver, and importing it here would slow each start.
    if any(kind.__module__.startswith("pymongo") for kind in type(error).__mro__):
        return (
            f"The database failed: {str(error).split(' (configured')[0][:300]}. What was stored before is kept. "
            "Check it with `wildfo doctor`, then run the same command again."
        )
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename  # A failed copy names its source first.
        return f"{error.strerror}: {path}" if path else error.strerror
    return None
