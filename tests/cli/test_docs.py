"""The docs' links and paths lead somewhere, and their commands have the flags that they are shown with."""

import re

import pytest
import typer

from corrfl_stream.cli.app import app
from testbed import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
GROUP = typer.main.get_command(app)
COMMANDS = {name: GROUP.get_command(None, name) for name in GROUP.list_commands(None)}

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    """As GitHub makes them of the headings."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_command_exists_and_takes_its_flags(page):
    for name, rest in re.findall(r"corrfl ([a-z]+)((?:\\\n|[^`\n#|])*)", page.read_text("utf-8")):
        known = {flag for option in COMMANDS[name].params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest)) <= known | {"--help"}, f"corrfl {name}{rest}"


def test_every_source_file_that_is_named_exists(page):
    folders = [ROOT, ROOT / "tests", ROOT / "corrfl_stream"]
    named = re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text("utf-8"))
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []
