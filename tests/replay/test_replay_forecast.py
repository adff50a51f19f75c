import pytest

from examples.private_store import CUDA

UNBUILT = ("--argstr", "rebuild", "x")


@pytest.mark.long
def test_every_package_that_fails_once_built_was_exposed(replay):
    before = replay.cli("sweep", "python3Packages", *CUDA, *UNBUILT, "--json").json
    after = replay.cli("sweep", "python3Packages", *CUDA, "--json").json
    assert {p["verdict"] for p in before["packages"]} == {"unknown", "skipped"}
    exposed = {p["target"] for p in before["packages"] if (p["forecast"] or {}).get("causes")}
    failing = {p["target"] for p in after["packages"] if p["findings"]}
    assert len(failing) == 4
    assert exposed == failing | {"python3Packages.torch", "python3Packages.pytorch"}
    causes = [cause["attribute"].split(".")[1] for cause in before["forecast_causes"]]
    assert causes == ["torch", "jaxlib", "torchvision"]


def test_without_the_pins_none_is(replay):
    ran = replay.cli("forecast", "python3Packages", *UNBUILT, "--json")
    outlooks = [p["forecast"]["outlook"] for p in ran.json["packages"] if p["outputs"]]
    assert (set(outlooks), ran.json["causes"]) == ({"clear"}, [])
