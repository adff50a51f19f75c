"""The words of each fix."""

import re

import pytest

from closurescan.model.findings import Clues, DescribedFailure, Finding
from closurescan.model.loading import Fault, Kind
from closurescan.scanner.diagnosis.fixes import with_fix

FAILURES = {f"kind {kind}": DescribedFailure(kind) for kind in Kind} | {
    f"fault {fault}": DescribedFailure(Kind.START_ERROR, clues=Clues(fault=fault))
    for fault in Fault
}


@pytest.mark.parametrize("name", FAILURES)
def test_even_a_failure_that_names_nothing_has_a_fix_without_gaps(name):
    fix = with_fix(Finding(FAILURES[name])).fix
    assert fix and not re.search(r"\{\w+\}|\bNone\b", fix)
