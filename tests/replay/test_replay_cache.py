import pytest

from examples.private_store import CUDA
from tests.support.selection import long
from tests.support.server import serving


@pytest.mark.parametrize(
    ("command", "failures"),
    [(["python3Packages.torchvision"], 1), long(["sweep", "python3Packages"], 4)],
)
def test_a_signed_cache_gives_the_same_json_as_the_store(replay, tmp_path, command, failures):
    scan = (*command, *CUDA, "--json")
    expected = replay.cli(*scan, env={"XDG_CACHE_HOME": str(tmp_path / "local")}).json
    outputs = [path for package in expected["packages"] for path in package["outputs"]]
    trust = replay.copy_to_cache(tmp_path / "cache", outputs, "none")
    with serving(tmp_path / "cache") as server:
        ran = replay.cli(*scan, "--from-cache", server.url, *trust, prefix=replay.with_empty_store)
    assert ran.without_cache_flags().json == expected
    failing = [package for package in ran.json["packages"] if package["findings"]]
    assert [package["basis"] for package in failing] == ["run"] * failures
    assert len(server.archives_fetched) == len(set(server.archives_fetched))
