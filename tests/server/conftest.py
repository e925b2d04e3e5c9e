from contextlib import ExitStack

import pytest
from browsing import launched_browser
from serving import served
from what_if import settled


@pytest.fixture(scope="module")
def browser():
    with launched_browser() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Serves a model and opens it, and afterwards checks that the page asked no other and logged nothing."""
    page, requests, events, origins = browser.new_page(), [], [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(str(happened)))
    with ExitStack() as servers:

        def visit(model, state="", width=1280, height=800, **options):
            address = servers.enter_context(served(model, **options))
            origins.append(address.partition("?")[0])
            page.set_viewport_size({"width": width, "height": height})
            page.goto(f"{address}#{state}")
            return settled(page)

        yield visit
        page.close()
    assert events == []
    assert all(url.startswith(tuple(origins)) for url in requests)
