"""The what-if page: from a click to its answer on the screen, and many clients at once."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil
from playwright.sync_api import Browser, sync_playwright

import sepset
from benchmarks.models import data, random_evidence
from benchmarks.report import Section, duration

_TARGETS = {"alarm": 0.1, "munin": 0.1}
_CLICKS, _CLIENTS, _ROUNDS = 10, 20, 20
# The allocator's own drift, in megabytes.
_STEADY = 5

# Milliseconds from a click until the frame that shows its answer has been drawn.
_CLICK = """([card, state]) => new Promise((resolve) => {
  const stage = document.getElementById("stage");
  const started = performance.now();
  document.querySelectorAll(".card")[card].querySelectorAll(".row")[state].click();
  new MutationObserver((_, observer) => {
    if (stage.ariaBusy === "true") return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
  }).observe(stage, { attributeFilter: ["aria-busy"] });
})"""


@contextmanager
def _served(path: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "sepset", "serve", path, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0], psutil.Process(server.pid)
        finally:
            server.terminate()


def _clicks(browser: Browser, address: str, model: sepset.Model) -> list[float]:
    """Each adds a finding from one sample, so that they never conflict."""
    states = sepset.infer(model).sample(1, seed=0).states[0]
    with closing(browser.new_page(viewport={"width": 1440, "height": 900})) as page:
        page.goto(address)
        page.wait_for_selector("#stage[aria-busy=false]")
        seconds = []
        for at in np.random.default_rng(0).permutation(page.locator(".card").count())[:_CLICKS].tolist():
            page.wait_for_selector("[aria-busy=true]", state="detached")
            seconds.append(page.evaluate(_CLICK, [at, int(states[at])]) / 1000)
        assert page.locator(".row[aria-pressed=true]").count() == _CLICKS
        assert page.locator("#problem").is_hidden()
        return seconds


def _marginals(address: str, evidence: dict[str, Any]) -> list[float]:
    with closing(HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request("POST", "/api/marginals", json.dumps({"evidence": evidence}))
        tables = json.load(connection.getresponse())["marginals"]
    return [value for table in tables.values() for value in table.values()]


def _crowd(address: str, server: psutil.Process, model: sepset.Model) -> tuple[float, list[float]]:
    """The largest error, and the server's megabytes after each round. No two requests are alike."""
    cases, error, megabytes = random_evidence(model, _CLIENTS * _ROUNDS), 0.0, []
    tree = sepset.JunctionTree(model)
    with ThreadPoolExecutor(_CLIENTS) as pool:
        for start in range(0, len(cases), _CLIENTS):
            some = cases[start : start + _CLIENTS]
            for case, found in zip(some, list(pool.map(_marginals, [address] * _CLIENTS, some)), strict=True):
                expected = np.concatenate([table.values for table in tree.infer(case).marginals().values()])
                error = max(error, abs(expected - found).max())
            megabytes.append(server.memory_info().rss / 2**20)
    return error, megabytes


def serve() -> str:
    """The what-if page.

    Ten clicks in headless Chromium on a newly started `sepset serve`, each timed until the frame with
    its answer is drawn. Then 20 clients ask at once, 20 times over, each with evidence of its own.
    Memory is the server's resident size.
    """
    section = Section("Network", "First click", "Median", "Slowest", "Memory halfway", "At the end")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for name, most in _TARGETS.items():
            model = sepset.load(path := data(f"bn/{name}.bif.gz")[0])
            with _served(path) as (address, server):
                seconds = _clicks(browser, address, model)
                error, megabytes = _crowd(address, server, model)
            halfway, end = max(megabytes[: _ROUNDS // 2]), megabytes[-1]
            times = map(duration, (seconds[0], median(seconds), slowest := max(seconds)))
            section.add(name, *times, f"{halfway:.0f} MB", f"{end:.0f} MB")
            section.target(
                f"Every click on {name} within {duration(most)}", duration(slowest), slowest < most
            )
            section.target(
                f"{_CLIENTS} clients get their own answers on {name}", f"{error:.0e}", error < 1e-9
            )
            growth = end - halfway
            section.target(
                f"Memory grows under {_STEADY} MB on {name}", f"{growth:+.1f} MB", growth < _STEADY
            )
    return section.markdown()
