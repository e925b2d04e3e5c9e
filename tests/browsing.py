"""A browser for the tests of pages: Chromium, or Firefox if SEPSET_BROWSER names it."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

NAME = os.environ.get("SEPSET_BROWSER", "chromium")
PATH = shutil.which(NAME) or shutil.which(f"{NAME}-browser")
needs_browser = pytest.mark.skipif(not PATH, reason=f"there is no {NAME} on PATH")


@contextmanager
def launched_browser():
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        if "firefox" in NAME:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=PATH)
        else:
            yield playwright.chromium.launch(executable_path=PATH, args=flags)
