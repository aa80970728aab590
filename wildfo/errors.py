"""The errors that users see. Each message names the cause and what to do."""


class WildfoError(Exception):
    """A step could not be done."""


class UsageError(WildfoError):
    """A step was asked for with arguments that cannot work."""
