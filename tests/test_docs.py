import re
import shlex
from pathlib import Path

import click
import pytest
import typer

from docs.generate import PAGES
from kp_coordinator.cli import app as coordinator
from kp_node.cli import app as node

ROOT = Path(__file__).parents[1]
DOCS = sorted((ROOT / "docs").glob("*.md"))
WRITTEN = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *(page for page in DOCS if page.name not in PAGES)]
BESIDE_THE_CODE = [
    ROOT / "benchmarks/README.md",
    ROOT / "client/README.md",
    *sorted(page for part in ("proto", "node", "coordinator") for page in (ROOT / part).rglob("README.md")),
]
PROGRAMS = {"kp-node": typer.main.get_command(node), "kp-coordinator": typer.main.get_command(coordinator)}
MOST_WORDS = 15_000

every_page = pytest.mark.parametrize(
    "page", [*WRITTEN, *BESIDE_THE_CODE, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def exists(line):
    """Whether the program has this command, with these options."""
    program, *words = shlex.split(re.sub(r" --home \S+", "", line), comments=True)
    command = PROGRAMS[program]
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        if not (command := command.commands.get(words.pop(0))):
            return False
    options = {name for param in command.params for name in (*param.opts, *param.secondary_opts)}
    return all(word in options for word in words if word.startswith("--"))


@pytest.mark.parametrize("page", PAGES)
def test_a_generated_page_is_current(page):
    assert (ROOT / "docs" / page).read_text() == PAGES[page](), "run `make docs`"


def test_the_written_pages_stay_short():
    words = {page.name: len(page.read_text().split()) for page in WRITTEN}
    assert sum(words.values()) <= MOST_WORDS, words


def test_every_page_and_picture_is_linked():
    readme, architecture = (ROOT / "README.md").read_text(), (ROOT / "ARCHITECTURE.md").read_text()
    shown = re.findall(r"^!\[.+\]\(docs/images/(.+)\)", readme, re.MULTILINE)
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in readme] == []
    assert [image.name for image in ROOT.glob("docs/images/*") if image.name not in shown] == []
    assert [page for page in BESIDE_THE_CODE if f"({page.relative_to(ROOT)})" not in architecture] == []


@every_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@every_page
def test_the_commands_that_a_page_names_exist(page):
    command = r"kp-(?:node|coordinator) [^`\n>&)]+"
    scripts = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    named = re.findall(rf"`({command})`", prose_of(page))
    named += re.findall(rf"(?:^|bin/)({command})", scripts, re.MULTILINE)
    assert [line for line in named if not exists(line)] == []
