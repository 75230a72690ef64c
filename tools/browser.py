"""Chromium, for the PDF and the browser tests."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

from tools.errors import BookError

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
)
NOT_FOUND = "Chromium was not found; install it, or set NTK_BOOK_CHROMIUM to its path"


def find_chromium() -> str | None:
    if chosen := os.environ.get("NTK_BOOK_CHROMIUM"):
        if not shutil.which(chosen):
            raise BookError(f"NTK_BOOK_CHROMIUM={chosen!r} is not a program; correct or unset it.")
        return shutil.which(chosen)
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def launch(executable: str) -> Iterator[Browser]:
    flags = ["--disable-gpu", "--disable-background-networking"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=flags) as browser,
    ):
        yield browser


def wait_for_maths(page: Page) -> None:
    page.wait_for_function(
        "!document.querySelector('script[src*=\"tex-chtml\"]') || window.MathJax?.startup?.promise"
    )
    page.evaluate(
        "async () => { await window.MathJax?.startup?.promise; await document.fonts.ready }"
    )
