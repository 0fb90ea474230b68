"""Pages in Chromium."""

import io
import os
import re
from unicodedata import normalize

import pytest

QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def chromium(require):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.fspath(require("chromium")), args=QUIET)


@pytest.fixture
def visit(chromium):
    """Opens a file, and fails on any script error, dialog or request."""
    trouble, pages = [], []

    def visit(path, fragment="", **options):
        address = path.as_uri()
        pages.append(page := chromium.new_page(offline=True, **options))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda event: trouble.append(event))
        page.on("request", lambda each: each.url.startswith(address) or trouble.append(each))
        page.goto(address + fragment)
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def in_view(locator):
    """Whether its middle is on the screen, with nothing over it."""
    return locator.evaluate("""node => {
        const { x, y, width, height } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


def printed(page):
    """The text on paper, without its spaces and ligatures."""
    from pypdf import PdfReader

    pages = PdfReader(io.BytesIO(page.pdf())).pages
    return re.sub(r"\s", "", normalize("NFKC", "".join(each.extract_text() for each in pages)))
