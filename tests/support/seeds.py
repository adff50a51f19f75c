"""Seeds for generated cases: a few on every push, and the rest under `make test-long`."""

import pytest

_ON_EVERY_PUSH = 20


def seeds(count):
    long = pytest.mark.long
    return [pytest.param(n, marks=() if n < _ON_EVERY_PUSH else long) for n in range(count)]
