"""Debian's Chromium, driven by Playwright. SCREENSHOTS names a folder for pictures of the pages."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
OWN_ADDRESSES = ("http://127.0.0.1", "https://127.0.0.1", "file:", "blob:")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or pytest.fail("install Chromium: apt install chromium")
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, a dialog, or a request to another host."""
    context = browser.new_context(viewport={"width": 1180, "height": 860}, ignore_https_errors=True)
    faults = []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "dialog", lambda x: x.accept() if x.type == "confirm" else (faults.append(x), x.dismiss())
    )
    page.on("console", lambda x: "Content Security Policy" in x.text and faults.append(x.text))
    page.on(
        "request",
        lambda x: x.url.startswith(OWN_ADDRESSES) or faults.append(x.url),
    )
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def look(page):
    """Checks that the page fits a phone, and saves pictures if they are wanted."""

    def check(name):
        for suffix, width in ("-narrow", 360), ("", 1180):
            page.set_viewport_size({"width": width, "height": 860})
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width, name
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}{suffix}.png"), full_page=True)

    return check
