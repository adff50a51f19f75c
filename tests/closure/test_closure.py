"""Who needs what, and by which route."""

import pytest

from closurescan.closure.graph import Closure


@pytest.fixture
def closure():
    return Closure({"app": ["app", "gui", "libc"], "gui": ["libc"], "tester": ["gui"]})


def test_who_needs_what(closure):
    assert closure.references("app") == ["gui", "libc"]
    assert closure.requisites(["tester", "stranger"]) == {"tester", "gui", "libc", "stranger"}
    assert closure.requisites([]) == set()
    assert closure.dependants("gui") == {"app", "tester"}
    assert closure.tops() == ["app", "tester"]


def test_a_route_is_the_shortest_unless_steps_have_costs(closure):
    assert closure.routes("app")["libc"] == ("app", "libc")
    costs = {("app", "libc"): 5}
    assert closure.routes("app", lambda *step: costs.get(step, 1))["libc"] == ("app", "gui", "libc")
    assert set(closure.routes("app", lambda _, to: None if to == "gui" else 1)) == {"app", "libc"}


def test_references_that_are_lent_to_a_root_do_not_stay(closure):
    assert closure.routes("app", also=["gui", "tester"])["tester"] == ("app", "tester")
    assert closure.references("app") == ["gui", "libc"]
