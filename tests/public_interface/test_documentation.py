"""The manual's links resolve, and its reference lists every command, option and environment variable."""

import json
import re
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
PAGES = [PROJECT_ROOT / "README.md", *sorted(PROJECT_ROOT.glob("docs/*.md"))]
REFERENCE = (PROJECT_ROOT / "docs" / "reference.md").read_text()


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_reference_lists_every_command_and_option():
    commands = json.loads((Path(__file__).parent / "snapshots" / "commands.json").read_text())
    for command, parameters in commands.items():
        name = command.removeprefix("thinkworth").strip()
        assert re.search(rf"^\| `{name}", REFERENCE, re.MULTILINE), command
        for option in re.findall(r"^--[\w-]+", "\n".join(parameters), re.MULTILINE):
            assert f"`{option}`" in REFERENCE, f"{command} {option}"


def test_reference_lists_every_environment_variable():
    source = "".join(path.read_text() for path in PROJECT_ROOT.glob("runner/**/*.py"))
    variables = set(re.findall(r'"(THINKWORTH_[A-Z_]+)"', source))
    assert "THINKWORTH_HOME" in variables
    assert {name for name in variables if f"`{name}`" not in REFERENCE} == set()
