"""What FiftyOne loads. It runs this file anew for each request, with the plugin's root as its package."""

from fiftyone.plugins.context import PluginContext


def register(plugin: PluginContext) -> None:
    from .plugins.menu import EVERYTHING  # type: ignore[import-not-found]

    for operator in EVERYTHING:
        plugin.register(operator)
