"""The manual's pages, and the `bical` commands that they show."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main
from markdown_it import MarkdownIt

from flows.cli import app

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
GENERATED = [ROOT / "docs/reference/commands.md", ROOT / "docs/reference/settings.md"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
WRITTEN = [page for page in PAGES if page not in GENERATED]


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inline(page):
    return [child for block in tokens(page) for child in block.children or []]


def blocks(page, language):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info == language]


def commands(page):
    """The words after `bical` of each command in the page's shell blocks, in order."""
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in re.findall(r"^bical (.*)", text, re.M)]


def find_command(words):
    """Return the command or group that the first words name, and the other words."""
    command, rest = typer.main.get_command(app), list(words)
    while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
        assert rest[0] in command.commands, f"There is no command: bical {shlex.join(words)}"
        command = command.commands[rest.pop(0)]
    return command, rest
