import codecs
import json

import pytest

from closurescan.cli.night_config import load_config
from tests.support.cli import REPOSITORY, closurescan_cli

EXAMPLE = REPOSITORY / "examples/nightly.toml"
LEAST = 'sets = ["python3Packages"]\noutput = "site"\n'


def write_config(folder, world, *, cuda, source=None):
    file = folder / "nightly.toml"
    file.write_text(
        f'{LEAST}history = "history.sqlite"\nkeep = 2\n'
        f'[nixpkgs]\nsource = "{source or world.pkgs}"\nconfig.cudaSupport = {str(cuda).lower()}\n'
    )
    return file


@pytest.fixture
def built(world):
    for cuda in ("false", "true"):
        names = ("autodiff", "vision", "messaging")
        config = ("--arg", "config", f"{{ cudaSupport = {cuda}; }}")
        world.build(*(f"python3Packages.{name}" for name in names), arguments=config)
    return world


def test_nights_are_swept_compared_published_and_pruned(built, tmp_path):
    def night(cuda):
        return built.cli("nightly", write_config(tmp_path, built, cuda=cuda), "--json")

    assert night(False).status == 0
    second = night(True)
    broke = [p["target"].rpartition(".")[2] for p in second.json["newly_failing"]]
    assert (second.status, broke) == (1, ["autodiff", "vision"])
    assert (
        "1 package broke and 1 is newly at risk since" in (tmp_path / "site/index.html").read_text()
    )
    third = night(True)
    assert third.status == 0
    assert ["another config" in ran.stderr for ran in (second, third)] == [True, False]
    runs = closurescan_cli("history", "list", "--db", tmp_path / "history.sqlite", "--json").json
    assert [run["id"] for run in runs["runs"]] == [2, 3]


def test_a_failed_night_says_so_and_keeps_the_last_good_results(built, tmp_path):
    built.cli("nightly", write_config(tmp_path, built, cuda=True))
    good = (tmp_path / "site/run.json").read_text()
    (tmp_path / "bad.nix").write_text('{ ... }: abort "the channel is <gone>"')
    failed = built.cli("nightly", write_config(tmp_path, built, cuda=True, source="bad.nix"))
    assert (failed.status, "the sweep failed" in failed.stderr) == (3, True)
    page = (tmp_path / "site/index.html").read_text()
    assert "the channel is &lt;gone&gt;" in page
    assert "These are the last good results" in page
    assert (tmp_path / "site/run.json").read_text() == good

    built.cli("nightly", write_config(tmp_path, built, cuda=True))
    assert "last good results" not in (tmp_path / "site/index.html").read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('output = "site"', "'sets' is missing"),
        ('sets = ["a"]', "'output' is missing"),
        ('sets = "a"\noutput = "site"', "'sets' must be a list"),
        (LEAST + "kep = 3", "unknown key 'kep'; did you mean 'keep'?"),
        (LEAST + "keep = true", "'keep' must be a whole number"),
        (LEAST + "keep = 1", "'keep' must be at least 2"),
        (LEAST + 'site_url = "example.org"', "'site_url' must be an http or https URL"),
        (LEAST + '[nixpkgs]\nsorce = "."', "in [nixpkgs]: unknown key 'sorce'"),
        (LEAST + '[nixpkgs]\nflake = "nixpkgs"\nsource = "."', "'nixpkgs.source' cannot go with"),
        (
            LEAST + '[caches]\ntrusted_keys = ["abc"]',
            "'caches.trusted_keys' must hold, in each",
        ),
        (LEAST + '[matrix]\nroom = "#a:b"', "'matrix.homeserver' is missing"),
        (LEAST + '[matrix]\nhomeserver = "https://a"\nroom = "a"', "'matrix.room' must be a room"),
        (LEAST + "keep = ", "not valid TOML"),
        (LEAST + "keep =\u00a03", "a no-break space"),
        (f"```toml\n{LEAST}```", "a Markdown fence"),
        (LEAST + "history = \u201cx\u201d", "curly quotes"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, text, complaint):
    (tmp_path / "nightly.toml").write_text(text)
    closurescan_cli("nightly", tmp_path / "nightly.toml").assert_refused(complaint)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    clean, saved = tmp_path / "clean.toml", tmp_path / "saved.toml"
    clean.write_text(EXAMPLE.read_text())
    saved.write_text(EXAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert saved.read_bytes().startswith((codecs.BOM_UTF8, codecs.BOM_UTF16))
    assert load_config(str(saved)) == load_config(str(clean))
    assert load_config(str(saved)).matrix.routes[0].room == "#cuda:example.org"


def test_named_configurations_keep_apart_and_take_over_their_earlier_nights(built, tmp_path):
    file = write_config(tmp_path, built, cuda=True)
    assert built.cli("nightly", file).status == 1
    (tmp_path / "nothing.nix").write_text("final: prev: { }")
    more = (
        '[configurations.cuda]\n[configurations.plain]\nconfig = {}\noverlays = ["nothing.nix"]\n'
    )
    file.write_text(file.read_text() + more)
    for _ in range(2):
        ran = built.cli("nightly", file, "--json")
        failing = {
            name: len(diff["still_failing"]) for name, diff in ran.json["configurations"].items()
        }
        assert (ran.status, failing) == (0, {"cuda": 2, "plain": 0})
    assert 'href="cuda/index.html"' in (tmp_path / "site/index.html").read_text()
    assert "cudaSupport" in (tmp_path / "site/cuda/index.html").read_text()
    history, pages = ("--db", tmp_path / "history.sqlite"), set(tmp_path.glob("site/**/*"))
    assert closurescan_cli("report", "-o", tmp_path / "site", *history).status == 0
    assert set(tmp_path.glob("site/**/*")) == pages
    assert "python3Packages (cuda)" in closurescan_cli("history", "list", *history).stdout


def test_a_renamed_configuration_keeps_its_feed_and_its_old_failures(built, tmp_path):
    file = write_config(tmp_path, built, cuda=True)
    file.write_text(file.read_text() + "[configurations.gpu]\n")
    assert built.cli("nightly", file).status == 1
    file.write_text(file.read_text().replace("configurations.gpu", "configurations.cuda"))
    assert built.cli("nightly", file).status == 0
    assert "<entry>" in (tmp_path / "site/gpu/feed.xml").read_text()
    assert "../cuda/index.html" in (tmp_path / "site/gpu/index.html").read_text()


def test_a_service_fails_only_when_a_step_does(built, tmp_path):
    assert built.cli("nightly", write_config(tmp_path, built, cuda=True), "--exit-zero").status == 0
    assert (
        built.cli(
            "nightly", write_config(tmp_path, built, cuda=True, source="gone"), "--exit-zero"
        ).status
        == 3
    )


def test_a_night_that_can_check_nothing_gives_its_reasons_whole(world, tmp_path):
    lines = "\\n".join(f"line {number} of the error" for number in range(100))
    (tmp_path / "set.nix").write_text(
        f'{{ ... }}: {{ python3Packages = {{ a = abort "{lines}"; b = abort "{lines}"; }}; }}'
    )
    ran = world.cli("nightly", write_config(tmp_path, world, cuda=False, source="set.nix"))
    page = (tmp_path / "site/index.html").read_text()
    assert ran.status == 3
    assert "no package could be checked; 2 packages: it could not be evaluated" in page
    assert "line 99 of the error" in page


def test_a_reproducer_on_the_site_runs_as_pasted(built, tmp_path):
    built.cli("nightly", write_config(tmp_path, built, cuda=True))
    packages = json.loads((tmp_path / "site/run.json").read_text())["packages"]
    (finding, *_) = next(each["findings"] for each in packages if each["verdict"] == "broken")
    assert "GLIBCXX_3.4.30" in built.run("bash", "-c", finding["command"], check=False).stderr
