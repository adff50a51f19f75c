"""The site of a whole nixpkgs, as a browser shows it."""

import pytest

from tests.support.browser import open_tab, shown_packages, visiting
from tests.support.cli import closurescan_cli
from tests.support.large_history import record_nights
from tests.support.waiting import wait_until

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    record_nights(folder / "history")
    assert closurescan_cli("report", "-o", folder / "site", "--db", folder / "history").status == 0
    return folder / "site"


def is_in_sight(page, selector):
    box = page.locator(f"{selector} >> visible=true").first.bounding_box()
    return 0 <= box["y"] < page.viewport_size["height"] - 20


def search(page, text):
    page.fill("[name=text]", text)
    wait_until(lambda: page.evaluate("location.hash").startswith("#all?text="))
    return shown_packages(page)


def test_the_front_page_and_its_search(browser, site):
    assert (site / "index.html").stat().st_size < 1_000_000
    for viewport in (LAPTOP, PHONE):
        with visiting(browser, site, viewport=viewport) as page:
            assert page.locator("script[src]").count() == 0
            assert all(is_in_sight(page, part) for part in ("h1", "[name=text]", ".causes h3"))
            for text, name in (
                ("python313Packages.torchvision", "torchvision"),
                ("nixpkgs#python3Packages.numpy", "numpy"),
                ("scikit_learn", "scikit-learn"),
                ("python3.13-p9876", "p9876"),
            ):
                assert search(page, text)[0] == name
                assert is_in_sight(page, ".rows li")

    with visiting(browser, site) as page:
        reasons = page.locator(".reason summary").all_inner_texts()
        assert reasons[1:] == [
            "22 packages: ecdsa is marked as insecure",
            "1 package: beaker is marked as insecure",
        ]
        assert "install it anyway" not in page.inner_text("main")
        for words in ("Claimed by @owner0", "Muted until 2999", "2 causes of earlier nights"):
            assert words in page.inner_text("main")
        open_tab(page, "all")
        page.click("#all >> text=Show more")
        wait_until(lambda: len(shown_packages(page)) == 200)

    # An address or a link leads to its list.
    with visiting(browser, site, "index.html#all?maintainer=owner77", viewport=LAPTOP) as page:
        wait_until(lambda: shown_packages(page) == ["lib77"])
        assert page.locator(".causes h3:visible a").all_inner_texts() == ["import error in lib77"]
        assert is_in_sight(page, ".causes h3")
    with visiting(browser, site, viewport=LAPTOP) as page:
        page.click("text=could not be checked")
        wait_until(lambda: "beaker" in shown_packages(page) or "p400" in shown_packages(page))
        assert is_in_sight(page, ".rows li")

    # All that is involved in a cause links to it.
    with visiting(browser, site) as page:
        assert search(page, "contourpy")[0] == "contourpy"
        assert "Loads, but fails after import torch" in page.inner_text(".rows li:visible")
        assert search(page, "@cuda-team") == ["torch"]
        page.click(".rows li:visible >> text=python3Packages.torch")
        assert "link torch" in page.inner_text(".fix")
        page.click("text=libstdc++ from GCC 11")
        page.click("text=python3Packages.contourpy")
        assert page.inner_text("h1").startswith("python3Packages.contourpy")
