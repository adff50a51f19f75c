"""Headless Chromium, on pages that may neither complain nor ask for anything outside."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "run `make test-services`, which installs Chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def visiting(browser, site, name="index.html", **settings):
    complaints = []

    def check_request(request):
        if not request.url.startswith((site.as_uri(), "data:")):
            complaints.append(request.url)

    with browser.new_context(offline=True, **settings) as context:
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.on("requestfailed", complaints.append)
        page.on("request", check_request)
        page.goto(f"{site.as_uri()}/{name}")
        yield page
    assert complaints == []


def shown_packages(page):
    names = page.locator(".rows li:visible > :nth-child(2)").all_text_contents()
    return [name.removeprefix("python3Packages.") for name in names]


def open_tab(page, name):
    page.click(f".tabs a[href='#{name}']")
