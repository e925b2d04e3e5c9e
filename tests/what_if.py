"""Find things on the what-if page."""

import pytest
from playwright.sync_api import expect

import sepset

# Cards that overlap, or whose content is wider than they are.
FIND_CLASHES = """() => {
  const cards = [...document.querySelectorAll(".card")];
  const boxes = cards.map((card) => card.getBoundingClientRect());
  const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right
    && a.top < b.bottom && b.top < a.bottom;
  const clashes = (card, at) => card.scrollWidth > card.offsetWidth || boxes.some((b) => meet(b, boxes[at]));
  return cards.filter(clashes).map((card) => card.dataset.name);
}"""
READ_BARS = """() => [...document.querySelectorAll(".row")].map((row) => Number(row.dataset.probability))"""


def settled(page):
    page.wait_for_selector("#stage[aria-busy=false]", state="attached")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page


def card(page, name):
    return page.locator("#cards").get_by_role("group", name=name, exact=True)


def row(page, name, label):
    return card(page, name).locator(".row", has=page.get_by_text(label, exact=True))


def bars(page):
    return settled(page).evaluate(READ_BARS)


def expected(model, evidence=None):
    tables = sepset.infer(model, evidence).marginals().values()
    return pytest.approx([value for table in tables for value in table.values])


def type_over(box, text):
    """Key by key, as a person does. Playwright's `fill` would get past a handler that swallows keys."""
    box.press("ControlOrMeta+a")
    box.press("Backspace")
    box.press_sequentially(text)
