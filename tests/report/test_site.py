"""The static site, as a browser shows it."""

import json
import re
from dataclasses import replace
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest

from closurescan.history.causes import cause_id
from closurescan.history.history import History
from closurescan.history.nights import Nights, patch_key
from closurescan.model.findings import Verdict
from closurescan.model.packages import Maintainer
from closurescan.model.results import PackageResult
from closurescan.report.addresses import package_page
from tests.support.browser import open_tab, shown_packages, visiting
from tests.support.cli import closurescan_cli
from tests.support.runs import by_run, clash, exposed, output_of, package, record, run

ATOM = "{http://www.w3.org/2005/Atom}"
MARKUP = "<img src=x onerror=alert(1)></script><b>&amp;'\"{{7*7}}"
TABS = {
    "newly-failing": ["breaks"],
    "worsened": ["worsens"],
    "newly-fixed": ["mends"],
    "still-failing": ["stays"],
    "new": ["arrives"],
    "removed": ["leaves"],
    "not-checked": ["aborts", "vanishes"],
    "evaluation-errors": ["aborts"],
}


def report(folder, *arguments):
    assert closurescan_cli("report", "-o", folder, *arguments).status == 0
    return folder


@pytest.fixture
def site(tmp_path):
    aborts = PackageResult("python3Packages.aborts", Verdict.UNKNOWN, reason="it aborts")
    both = (package("stays", "broken", by=["bo"]), package("scipy"), aborts)
    record(
        run(
            *both,
            *(package("torch", by=["al"], links=12), package("breaks"), package("leaves")),
            *(package("worsens", "at-risk"), package("vanishes", "broken")),
            package("mends", "broken", cause="zmq", gcc=9),
            label="monday",
        ),
        run(
            *both,
            *(package("torch", by=["al"], links=11), package("breaks", "at-risk", by=["bo", "cy"])),
            *(package("worsens", "broken"), package("vanishes", "unknown"), package("mends")),
            package("arrives"),
            label="tuesday",
        ),
    )
    return report(tmp_path / "site", "--site-url", "https://reports.example/scan")


def test_the_front_page_says_what_broke_and_why(browser, site):
    with visiting(browser, site) as page:
        assert page.inner_text("h1").startswith(
            "1 package broke and 1 is newly at risk since monday"
        )
        assert "libstdc++ from GCC 11" in page.inner_text(".causes h3")
        assert "torch (al)" in page.inner_text(".causes dd")
        assert "7 of 9 packages checked" in page.inner_text(".figures")
        assert page.locator(".trend rect title").count() == 5
        assert shown_packages(page) == ["breaks"]


def test_each_tab_has_its_packages_and_its_address(browser, site):
    with visiting(browser, site) as page:
        for tab, names in TABS.items():
            open_tab(page, tab)
            assert (shown_packages(page), urlsplit(page.url).fragment) == (names, tab)
        page.reload()
        assert shown_packages(page) == ["aborts"]


def test_search_and_filters(browser, site):
    with visiting(browser, site) as page:
        page.fill("[name=text]", "SCIPY 3.4.30 wors")
        assert shown_packages(page) == ["worsens"]
        page.fill("[name=text]", "")
        open_tab(page, "all")
        page.select_option("[name=maintainer]", "bo")
        assert shown_packages(page) == ["stays", "breaks"]
        page.select_option("[name=verdict]", "at-risk")
        assert shown_packages(page) == ["breaks"]
        page.fill("[name=text]", "nothing like it")
        answer = (
            "No package matches “nothing like it” and the maintainer bo and the verdict at-risk."
        )
        assert (shown_packages(page), page.inner_text(".none:visible")) == ([], answer)


def test_a_package_and_its_cause_have_the_whole_story(browser, site):
    with visiting(browser, site) as page:
        page.click("text=python3Packages.breaks >> visible=true")
        assert "Failing since tuesday" in page.inner_text(".lead")
        assert re.search("1. torch.*GCC 11.*2. scipy 1.0 fails", page.text_content("svg"), re.S)
        assert "python -c 'import breaks'" in page.inner_text("dl")
        assert page.inner_text(".fix")
        source = page.get_attribute(".lead a", "href")
        assert source.endswith(f"/blob/{'c0ffee' * 6}/pkgs/breaks/default.nix#L7")
        page.click("text=libstdc++ from GCC 11")
        assert "Since monday" in page.inner_text(".lead")
        assert "torch now links GCC 11's libstdc++ (was GCC 12)" in page.inner_text("main")


def test_every_link_leads_somewhere_and_every_page_fits_a_phone(browser, site):
    with visiting(browser, site, viewport={"width": 340, "height": 700}) as page:
        for file in site.rglob("*.html"):
            page.goto(file.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 340
            for url in page.eval_on_selector_all("a", "links => links.map(a => a.href)"):
                if url.startswith("file:"):
                    assert (site / unquote(urlsplit(url).path)).is_file()


def test_it_reads_without_javascript(browser, site):
    with visiting(browser, site, java_script_enabled=False) as page:
        in_tabs = [name for names in TABS.values() for name in names]
        assert shown_packages(page)[: len(in_tabs)] == in_tabs
        assert not page.is_visible("#filters")


def test_it_follows_the_colour_scheme(browser, site):
    def brightness(scheme):
        with visiting(browser, site, color_scheme=scheme) as page:
            colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
            return int(re.findall(r"\d+", colour)[0])

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_the_feed_and_the_json(site):
    newest = ElementTree.parse(site / "feed.xml").find(f"{ATOM}entry")
    title = "torch: libstdc++ from GCC 11 breaks 2 more packages (1 broken, 1 at risk)"
    assert newest.findtext(f"{ATOM}title") == title
    address = newest.find(f"{ATOM}link").get("href")
    assert (site / address.removeprefix("https://reports.example/scan/")).is_file()
    printed = closurescan_cli("diff", "monday", "tuesday", "--json").json
    public = json.dumps(printed).replace('"/src/', '"').replace('"/src"', "null")
    assert json.loads((site / "diff.json").read_text()) == json.loads(public)


def test_addresses_outlive_a_rebuild_and_a_fix(tmp_path):
    def pages():
        return {file.name for file in report(tmp_path / "site").glob("*/*.html")}

    record(run(package("jax", "broken")))
    first = pages()
    record(run(package("jax", "broken", salt="rebuilt")))
    assert pages() == first
    record(run(package("jax")))
    assert pages() == first
    assert len(first) == 2


def test_markup_stays_text(browser, tmp_path):
    name = f"../{MARKUP}\x1b[31m\udcff"
    hostile = package(name, "broken", by=[Maintainer(MARKUP)], fix=MARKUP, symbol=MARKUP)
    hostile = replace(hostile, position="javascript:alert(1)//:1")
    conflict = clash("x", between=("a", "b"), reproducer=MARKUP, soname=MARKUP)
    before = run(package("lost"))
    night = run(hostile, package("lost", "unknown", reason=MARKUP), conflicts=(conflict,))
    record(before, replace(night, info=replace(night.info, label=MARKUP)))
    site = report(tmp_path / "site")
    ElementTree.parse(site / "feed.xml")
    assert [file.name for file in tmp_path.iterdir()] == ["site"]
    with visiting(browser, site) as page:
        page.select_option("[name=maintainer]", MARKUP)
        assert shown_packages(page) == [f"../{MARKUP}\\x1b[31m\\xff"]
        for file in site.rglob("*.html"):
            page.goto(file.as_uri())
            assert MARKUP in page.inner_text("body")
            assert page.locator("img, a[href^=javascript]").count() == 0


def test_a_forecast_is_a_class_of_its_own(browser, tmp_path):
    record(run(exposed("jax", by=["al"]), package("lost", "unknown"), package("fine")))
    with visiting(browser, report(tmp_path / "site")) as page:
        card = page.inner_text("#forecasts")
        assert "python3Packages.torch links GCC 11.3.0 (its stdenv)" in card
        assert "pkgs/torch/default.nix:7 (al)" in card
        open_tab(page, "exposed")
        assert shown_packages(page) == ["jax"]
        page.click(".rows li:visible a")
        assert page.inner_text("h1").split() == ["python3Packages.jax", "unknown"]
        assert "It is no verdict" in page.inner_text(".card.forecast")


def test_a_night_that_checked_nothing_says_so(browser, tmp_path):
    unread = (
        package(f"p{n}", "unknown", reason=f"cannot read p{n}-1.0: HTTP 503") for n in range(30)
    )
    record(run(package("p1", "broken")), run(*unread))
    with visiting(browser, report(tmp_path / "site")) as page:
        assert page.inner_text("h1") == "No package could be checked"
        assert page.inner_text(".reason summary") == "30 packages: cannot read … HTTP 503"
        assert page.locator(".trend rect.ok").count() == 0
        page.click("text=30 packages could not be checked")
        assert len(shown_packages(page)) == 30


def test_a_night_that_lost_sight_of_the_failures_does_not_look_fixed(browser, tmp_path):
    record(
        run(package("a", "broken"), package("b", "at-risk"), package("c")),
        run(package("a", "unknown"), package("b", "skipped"), package("c")),
    )
    with visiting(browser, report(tmp_path / "site")) as page:
        assert page.inner_text("h1").endswith(", but 2 packages could no longer be checked")
        assert "2 packages failed when last checked" in page.inner_text("main")
        assert "1 of 3 packages checked" in page.inner_text(".figures")
        assert page.locator(".reason").count() == 2
        assert page.locator(".trend rect.ok").count() == 0
        assert page.get_attribute(".trend rect.unknown", "height") == "100.0"


def test_a_culprit_is_charged_only_with_what_it_breaks(browser, tmp_path):
    victims = (package("a", "broken"), package("b", "at-risk"), package("c", "broken", cause="zmq"))
    record(run(*victims, package("torch"), package("zmq")))
    with visiting(browser, report(tmp_path / "site")) as page:
        open_tab(page, "all")
        assert page.locator("#all .why").all_inner_texts()[-2:] == [
            "Loads, but breaks 2 packages (1 broken, 1 at risk)",
            "Loads, but breaks 1 package",
        ]


def test_the_address_holds_the_filters(browser, site):
    with visiting(browser, site) as page:
        open_tab(page, "all")
        page.select_option("[name=maintainer]", "bo")
        filtered = shown_packages(page)
        page.click(".rows li:visible a")
        page.go_back()
        assert shown_packages(page) == filtered == ["stays", "breaks"]
        page.reload()
        assert (shown_packages(page), page.url.endswith("#all?maintainer=bo")) == (filtered, True)


def test_a_search_puts_names_first_and_answers_plainly(browser, site):
    with visiting(browser, site) as page:
        for text in ("scipy", "python3.9-scipy"):
            page.fill("[name=text]", text)
            assert shown_packages(page)[0] == "scipy"
        page.select_option("[name=verdict]", "ok")
        page.fill("[name=text]", "nonesuch")
        assert (
            page.inner_text(".none:visible") == "No package matches “nonesuch” and the verdict ok."
        )


def test_the_package_to_fix_says_what_it_breaks_and_commands_can_be_copied(browser, site):
    with visiting(browser, site) as page:
        page.fill("[name=text]", "torch")
        assert "Loads, but breaks 3 packages" in page.inner_text(".rows li:visible")
        page.click(".rows li:visible >> text=breaks 3 packages")
        page.click(".command + button")
        assert page.evaluate("getSelection().toString()").startswith("python -c")
        assert page.locator("a[href^='file:']").count() == 0
    assert "<title>torch: " in (site / "feed.xml").read_text()


def test_each_culprit_has_its_maintainers_and_its_fix(browser, tmp_path):
    both = tuple(map(output_of, ("torch", "zmq")))
    record(
        run(
            package("a", "broken", brought_by=both, gcc=13, gets_release="GCC 13.2"),
            package("torch", by=["al"]),
            package("zmq", by=["bo"]),
        )
    )
    with visiting(browser, report(tmp_path / "site")) as page:
        rows = page.locator(".causes dd").all_inner_texts()
        assert [row.split()[:4] for row in rows[:2]] == [
            ["torch", "(al)", "link", "torch"],
            ["zmq", "(bo)", "link", "zmq"],
        ]
        assert "GCC 13.2" not in page.inner_text("main")


def test_naming_a_runtime_by_its_major_release_changes_no_id():
    assert cause_id(clash("a", gcc=13)) == cause_id(clash("a", gcc=13, gets_release="GCC 13.2"))


def test_a_night_without_binaries_draws_no_failure(browser, tmp_path):
    record(run(package("a", "unknown")))
    with visiting(browser, report(tmp_path / "site")) as page:
        assert page.locator(".trend rect").evaluate_all("all => all.map(a => a.classList[0])") == [
            "blank"
        ]
        assert page.inner_text(".legend").strip() == "no binaries checked"
        assert "1" not in page.locator(".trend text").all_text_contents()


def test_runs_of_one_day_are_told_apart_by_their_times(browser, tmp_path):
    def at(time, night):
        return replace(
            night, info=replace(night.info, started=time, finished=time, label=time[:10])
        )

    record(at("2026-01-05T02:00:00.000Z", run(package("a"))))
    record(at("2026-01-05T14:30:00.000Z", run(package("a", "broken"))))
    with visiting(browser, report(tmp_path / "site")) as page:
        assert page.inner_text("h1") == "1 package broke since 2026-01-05 02:00 UTC"
        assert "2026-01-05 14:30 UTC" in page.inner_text("header")


def test_configurations_are_told_apart_and_lead_back_to_the_overview(browser, tmp_path):
    for name, verdict in (("cuda", "ok"), ("rocm", "broken")):
        night = run(package("a", verdict))
        record(replace(night, info=replace(night.info, configuration={"name": name})))
    with visiting(browser, report(tmp_path / "site")) as page:
        assert page.locator(".state h3").all_inner_texts() == ["rocm 1 broken", "cuda sound"]
        page.click("text=cuda")
        assert page.inner_text("[aria-current=page]") == "cuda sound"
        page.click("text=All configurations")
        assert page.inner_text("h1") == "Configurations"


def test_culprits_come_by_their_reach(browser, tmp_path):
    victims = (package(name, "broken", cause=cause) for name, cause in ("az", "bz", "cy"))
    record(run(*victims, package("y"), package("z")))
    with visiting(browser, report(tmp_path / "site")) as page:
        assert [row[0] for row in page.locator(".causes dd").all_inner_texts()[:2]] == ["z", "y"]


def test_the_fix_and_the_patch_are_copied_as_they_are(browser, tmp_path):
    patch = "--- a/x.nix\n+++ b/x.nix\n@@ -1 +1 @@\n-\t<old>\n+\tnew\n"
    (info,) = record(run(package("a", "broken")))
    with History(None) as history:
        Nights(history).add_patches(info, {cause_id(clash("a")): patch})
    with visiting(browser, report(tmp_path / "site")) as page:
        page.click(".causes h3 >> text=patch")
        page.evaluate("document.body.append(document.createElement('textarea'))")
        for source, text in ((".patch", patch), (".fix", clash("a").fix)):
            page.click(f"{source} + button")
            page.fill("textarea", "")
            page.press("textarea", "Control+V")
            assert page.input_value("textarea") == text


def test_a_culprit_shows_its_own_patch_or_none(browser, tmp_path):
    victims = (package("a", "broken"), package("b", "broken", cause="jaxlib"))
    (info,) = record(run(*victims, package("torch"), package("jaxlib")))
    key = patch_key(cause_id(clash("a")), "python3Packages.jaxlib")
    with History(None) as history:
        Nights(history).add_patches(info, {key: "--- a/jaxlib.nix\n"})
    site = report(tmp_path / "site")
    for name, patches in (("jaxlib", 1), ("torch", 0)):
        with visiting(browser, site, package_page(f"python3Packages.{name}")) as page:
            assert page.locator(".patch").count() == patches


def test_a_package_that_raises_has_its_error_and_no_picture(browser, tmp_path):
    record(run(by_run("a", "broken", error="ValueError: odd", detail="ValueError: odd")))
    with visiting(browser, report(tmp_path / "site"), package_page("python3Packages.a")) as page:
        assert "ValueError: odd" in page.inner_text("body")
        assert page.locator("svg").count() == 0


def test_a_search_takes_the_names_that_people_have(browser, tmp_path):
    names = ("ruamel-yaml", "jax", "numpy")
    kept = [replace(package(name), name=f"python3.10-{name}-1.0") for name in names]
    record(run(*kept, package("leaves")), run(*kept))
    with visiting(browser, report(tmp_path / "site")) as page:
        for text, found in (
            ("ruamel.yaml", ["ruamel-yaml"]),
            ("python310Packages.jax.x86_64-linux", ["jax"]),
            ("python312Packages.numpy", []),
            ("leaves", ["leaves"]),
        ):
            page.fill("[name=text]", text)
            assert shown_packages(page) == found
        assert page.inner_text(".rows li:visible").startswith("removed")


def test_a_maintainer_sees_their_own_packages_and_the_unevaluated_first(browser, tmp_path):
    others = (package("a", by=["owner7"]), package("b", by=["owner70"]))
    stopped = PackageResult("python3Packages.z", Verdict.UNKNOWN, reason="it aborts")
    record(run(*others, package("z", by=["owner7"])), run(*others, stopped))
    with visiting(browser, report(tmp_path / "site")) as page:
        open_tab(page, "all")
        page.fill("[name=text]", "owner7")
        assert shown_packages(page) == ["z", "a"]
