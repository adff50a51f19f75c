"""Cases of one behaviour: a few on every push, and the rest under `make test-long`."""

import pytest

_ON_EVERY_PUSH = 10


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def seeds(count):
    return [n if n < _ON_EVERY_PUSH else long(n) for n in range(count)]
