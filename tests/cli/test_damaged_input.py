"""Every parser, on seeded mutations of sound input. `make fuzz` goes deeper."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fuzz_targets import TARGETS
from tests.support.selection import long

PLACE = st.floats(0, 1)
EXTREMES = st.sampled_from(
    [b"", bytes(8), b"\xff" * 8, b"\xff\xff\xff\x7f", b"\n", b"'", b"(", b"${"]
)
EDITS = st.lists(st.tuples(PLACE, EXTREMES | st.binary(max_size=8), st.booleans()), max_size=12)


@pytest.fixture(scope="module", params=TARGETS)
def parser(request, tmp_path_factory):
    target, seeds = TARGETS[request.param]
    return target, list(seeds(tmp_path_factory.mktemp("seeds")))


@pytest.mark.parametrize("examples", [100, long(600)])
def test_nothing_but_a_refusal_escapes(parser, examples):
    target, seeds = parser

    @settings(max_examples=examples)
    @given(choice=st.integers(0, 99), edits=EDITS, kept=st.just(1) | PLACE)
    def parse(choice, edits, kept):
        data = bytearray(seeds[choice % len(seeds)])
        for place, new, inserts in edits:
            at = int(place * len(data))
            data[at : at + len(new) * (not inserts)] = new
        target(bytes(data[: int(kept * len(data))]))

    parse()
