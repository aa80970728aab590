"""One HTML page that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from wildfo.display import Block, Table


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: bytes


@dataclass(frozen=True)
class Gallery:
    title: str
    pictures: Sequence[tuple[bytes, str, str]]
    """JPEG, caption and file name."""


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Block | Plot | Gallery | Section"]
    """A section among them is shown folded."""


def render(title: str, subtitle: str, summary: Sequence[str], sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    for kind in (Table, Plot, Gallery, Section):
        environment.tests[kind.__name__.lower()] = lambda part, kind=kind: isinstance(part, kind)
    template = environment.get_template("page.html")
    return template.render(title=title, subtitle=subtitle, summary=summary, sections=sections)
