from examples.private_store import CUDA


def names(packages):
    return [package["target"].removeprefix("python3Packages.") for package in packages]


def test_two_nights(replay):
    first = replay.cli("sweep", "python3Packages", "--label", "default", "--json")
    odd = {
        name: verdict
        for name, verdict in first.verdicts.items()
        if verdict not in ("ok", "skipped")
    }
    assert odd == {"aborts": "unknown", "missingInput": "unknown"}
    assert (first.verdicts["removed"], first.json["conflicts"]) == ("skipped", [])

    second = replay.cli("sweep", "python3Packages", *CUDA, "--label", "cuda", "--json").json
    (cause,) = second["causes"]
    assert names(cause["brought_by"]) == ["torch", "jaxlib", "torchvision"]
    assert ["torch", "zmq"] in [conflict["imports"] for conflict in second["conflicts"]]

    diff = replay.cli("diff", "default", "cuda", "--json")
    assert names(diff.json.pop("newly_failing")) == ["jax", "jaxlib", "skorch", "torchvision"]
    others = ("worsened", "newly_fixed", "still_failing", "new", "removed", "no_longer_checked")
    assert (diff.status, [diff.json[name] for name in others]) == (1, [[]] * len(others))
