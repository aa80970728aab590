"""The commands that the manual shows, and `--help`, against the real command line."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from wildfo.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
OPTIONS = {
    name: {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
    for name, command in COMMANDS.items()
}
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def code(page):
    """The lines of a page's code blocks, and its inline code."""
    parts = page.read_text(encoding="utf-8").replace("\\\n", " ").split("```")
    return "".join(parts[1::2]).splitlines(), re.findall(r"`([^`]+)`", "".join(parts[::2]))


@by_page
def test_each_command_in_a_block_parses(page):
    for line in code(page)[0]:
        if line.startswith(("wildfo ", "scripts/run ")):
            name, *arguments = shlex.split(line, comments=True)[1:]
            assert COMMANDS[name].make_context(name, arguments).args == [], line


@by_page
def test_each_command_and_option_in_the_text_exists(page):
    for text in code(page)[1]:
        options = set(re.findall(r"(?<!\S)--[a-z-]+", text))
        if named := re.match(r"wildfo\s+([a-z][a-z-]+)", text):
            assert options <= OPTIONS[named[1]], text
        elif text.startswith("--"):
            assert options <= {"--help"}.union(*OPTIONS.values()), text


def test_the_manual_names_every_command():
    blocks, inline = zip(*map(code, PAGES), strict=True)
    named = {text.removeprefix("wildfo ").split()[0] for page in blocks + inline for text in page if text.strip()}
    assert set(COMMANDS) <= named


def test_help_cuts_no_summary_and_shows_no_python_type(cli):
    assert "..." not in cli("--help").partition("Commands:")[2]
    for name in COMMANDS:
        assert not re.search(r"--\S+ <list|\[\[", cli(name, "--help")), name
