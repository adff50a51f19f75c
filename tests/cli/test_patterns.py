import re

from tests.support.cli import REPOSITORY


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5 can lose its place in one. An atomic group does the same job."""
    possessive_group = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    sources = sorted((REPOSITORY / "src").rglob("*.py"))
    assert sources
    assert [file.name for file in sources if possessive_group.search(file.read_text())] == []
