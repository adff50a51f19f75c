"""The manual's links lead somewhere, and the files that it names are there."""

import re

import pytest

from tests.support.cli import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_in(target), link


def test_the_architecture_names_only_modules_that_exist():
    modules = [
        str(path) for path in (*REPOSITORY.glob("src/**/*.py"), *REPOSITORY.glob("tests/**/*.py"))
    ]
    for name in re.findall(r"`([\w/]+\.py)`", (REPOSITORY / "docs/architecture.md").read_text()):
        assert any(module.endswith(f"/{name}") for module in modules), name
