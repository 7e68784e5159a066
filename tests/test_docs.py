"""The manual stays short, and its links lead somewhere."""

import re

import pytest

from tests.cpp import ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*MANUAL, *ROOT.glob("*.md"), ROOT / "benchmarks/README.md", ROOT / "examples/README.md"]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings}


def test_a_newcomer_can_finish_it():
    assert sum(len(page.read_text().split()) for page in MANUAL) < 20_000
    assert len((ROOT / "README.md").read_text().splitlines()) <= 150


@pytest.mark.parametrize("page", PAGES, ids=lambda x: str(x.relative_to(ROOT)))
def test_its_links_lead_somewhere(page):
    def is_dead(path, anchor):
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page))
    assert [x for x in links if is_dead(*x)] == []
