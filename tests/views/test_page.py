"""The page, in a real browser."""

from functools import partial

import awkward
import pytest
from browsing import NAME, launched_browser, needs_browser
from oracle import Case, grid
from playwright.sync_api import expect
from student import ORDER, STUDENT

import sepset

pytestmark = needs_browser

# Nodes whose text leaves their outline, or that overlap another.
FIND_CLASHES = """() => [...document.querySelectorAll("svg")].flatMap((svg) => {
  const nodes = [...svg.querySelectorAll(".node")];
  const boxes = nodes.map((node) => node.querySelector("path, polygon").getBBox());
  const meet = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width
    && a.y < b.y + b.height && b.y < a.y + a.height;
  const spills = (text, box) => text.x < box.x || text.x + text.width > box.x + box.width;
  const clashes = (node, at) => boxes.some((box, other) => other !== at && meet(box, boxes[at]))
    || [...node.querySelectorAll("text")].some((text) => spills(text.getBBox(), boxes[at]));
  return nodes.filter(clashes).map((node) => node.id);
})"""


@pytest.fixture(scope="module")
def browser():
    with launched_browser() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML, and afterwards checks that it asked for nothing else and reported nothing."""
    page, path, events = browser.new_page(), tmp_path / "page.html", []
    page.on("request", lambda request: events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(happened))

    def visit(html, width=1280, height=800):
        path.write_text(html, "utf-8")
        page.set_viewport_size({"width": width, "height": height})
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    # Firefox reports no request for a file.
    assert set(events) == (set() if "firefox" in NAME else {path.as_uri()})


def rows(page, title):
    panel = page.locator(".panel:visible", has=page.locator("h3", has_text=title))
    return [row.split() for row in panel.locator("tbody tr").all_inner_texts()]


def clusters(page):
    shown = page.locator("#clusters .node[id^=c]:visible").all()
    texts = sorted(node.locator("text").all_text_contents() for node in shown)
    return [
        {name for text in parts[1:3] for name in text.replace(",", "").split()} & set(ORDER)
        for parts in texts
    ]


def test_stepping_through_the_student_network(visit):
    page = visit(sepset.explain(STUDENT, ORDER).html())
    expected = [set(cluster) for cluster in ["CD", "DIG", "GIS", "GHJ", "GJLS", "JLS", "JL", "J"]]
    assert clusters(page) == []
    assert page.get_by_role("button", name="Back").is_disabled()

    page.get_by_role("button", name="Next").click()
    assert rows(page, "τ1(D)") == [["T", "2.2"], ["F", "4.4"]]
    for step, name in enumerate(ORDER, 1):
        assert page.locator("h2:visible").inner_text() == f"Step {step}: sum out {name}"
        assert clusters(page) == expected[:step]
        assert page.locator("#graph .current text").first.text_content() == name
        assert page.locator("#graph .node.gone").count() == step - 1
        assert page.locator("#graph .edge.unborn").count() == (step < 3)  # G and S are joined when I goes.
        assert page.locator("#graph .edge.new").count() == (step == 3)
        page.keyboard.press("ArrowRight")

    case = Case(dict(STUDENT.variables), list(STUDENT.factors))
    for name in ORDER[::-1]:
        assert [float(row[1]) for row in rows(page, f"P({name})")] == pytest.approx(
            case.joint([name]), rel=1e-5
        )
        page.keyboard.press("ArrowRight")
    marginals = [probability for name in case.names for probability in case.joint([name])]
    assert [float(row[-1]) for row in rows(page, "Posterior")] == pytest.approx(marginals, abs=1e-6)
    assert page.get_by_role("button", name="Next").is_disabled()

    page.keyboard.press("ArrowLeft")
    assert page.locator("h2:visible").inner_text() == "Return to cluster 1"
    page.get_by_role("combobox").select_option("Step 2: sum out D")
    page.get_by_role("button", name="Back").click()
    assert clusters(page) == expected[:1]


def test_the_trace_back_points_at_its_rows(visit):
    page = visit(sepset.explain(STUDENT, ORDER, {"D": "T"}, maximize=True).html())
    page.get_by_role("combobox").select_option("Trace back to C")
    assert [row.split() for row in page.locator("tr.marked:visible").all_inner_texts()] == [
        ["F", "1.2"],
        ["1.2", "F"],
    ]


def test_names_stay_text_and_a_narrow_page_does_not_spill(visit):
    page = visit(sepset.explain(awkward.MODEL, awkward.NAMES[::-1]).html(), width=360)
    for shown in list(awkward.SHOWN.values())[::-1]:
        page.keyboard.press("ArrowRight")
        assert page.locator("h2:visible").inner_text().endswith(f"sum out {shown}")
        assert page.locator("#graph .current text").first.text_content() == shown
        # Firefox takes room for a scroll bar.
        room = page.evaluate("document.documentElement.clientWidth") if "firefox" in NAME else 360
        assert page.evaluate("document.documentElement.scrollWidth") == room
    assert page.locator("img, b").count() == 0


def test_the_page_works_in_a_notebooks_frame(visit):
    frame = visit("<meta charset=utf-8>" + sepset.explain(STUDENT, ORDER)._repr_html_()).frame_locator(
        "iframe"
    )
    frame.get_by_role("button", name="Next").click()
    assert frame.locator("h2:visible").inner_text() == "Step 1: sum out C"


def test_no_nodes_overlap_and_no_text_spills(visit):
    asia = sepset.load("examples/asia.bif")
    kinds = ["undirected", "factor-graph", "super-nodes", "posterior", "fill-in", "junction-tree"]
    pictures = [sepset.draw(model, kind).svg() for model in (STUDENT, asia) for kind in kinds]
    assert visit("<meta charset=utf-8>" + "".join(pictures)).evaluate(FIND_CLASHES) == []


def test_reload_and_history_keep_the_step(visit):
    page = visit(sepset.explain(STUDENT, ORDER).html())
    page.get_by_role("combobox").select_option("Step 3: sum out I")
    page.get_by_role("button", name="Next").click()
    back, forward = (partial(page.evaluate, f"history.go({steps})") for steps in (-1, 1))
    for move, title in [
        (page.reload, "Step 4: sum out H"),
        (back, "Step 3: sum out I"),
        (back, "The model"),
        (forward, "Step 3: sum out I"),
    ]:
        move()
        expect(page.locator("h2:visible")).to_have_text(title)
        assert page.locator("option:checked").inner_text() == title


def test_on_a_phone_next_shows_the_top_and_the_current_cluster(visit):
    page = visit(sepset.explain(STUDENT, ORDER).html(), width=390)
    for _ in range(10):
        page.evaluate("scrollTo(0, 1e6)")
        page.get_by_role("button", name="Next").click()
        assert page.evaluate("scrollY") == 0
        expect(page.locator("h2:visible")).to_be_in_viewport()
        expect(page.locator("#clusters .current")).to_be_in_viewport(ratio=0.99)
        assert page.locator("#clusters .current text").first.bounding_box()["height"] >= 9


def test_the_tree_so_far_is_whole_while_it_fits(visit):
    page = visit(sepset.explain(STUDENT, ORDER).html(), width=1100)
    page.get_by_role("combobox").select_option("Step 5: sum out G")
    for node in page.locator("#clusters .node:visible").all():
        expect(node).to_be_in_viewport(ratio=0.99)


def test_arrow_keys_scroll_a_wide_table(visit):
    names = [letter * 30 for letter in "abc"]
    model = sepset.Model(dict.fromkeys(names, 2), [sepset.Factor(names, [[[1, 2]] * 2] * 2)])
    page = visit(sepset.explain(model).html(), width=390)
    table = page.locator(".rows:visible").first
    table.press("ArrowRight")
    expect(table).not_to_have_js_property("scrollLeft", 0)
    assert page.locator("h2:visible").inner_text() == "The model"


@pytest.mark.slow
@pytest.mark.skipif("firefox" in NAME, reason="Playwright cannot make a stock Firefox emulate printing")
def test_whole_pictures_are_printed(visit):
    page = visit(sepset.explain(grid(4, 4)).html())
    page.emulate_media(media="print")
    assert page.locator("#clusters .node[id^=c]:visible").count() == 16
    assert page.evaluate(
        "[...document.querySelectorAll('.frame')].every((f) => f.scrollWidth <= f.clientWidth)"
    )


@pytest.mark.parametrize("size", [(390, 664), (375, 553)])
def test_a_phone_shows_the_whole_graph_and_the_cluster(visit, size):
    page = visit(sepset.explain(sepset.load("examples/asia.bif")).html(), *size)
    for _ in range(16):
        page.keyboard.press("ArrowRight")
        expect(page.locator("#graph svg")).to_be_in_viewport(ratio=0.99)
        expect(page.locator("#clusters .current")).to_be_in_viewport(ratio=0.99)
        expect(page.locator("h2:visible")).to_be_in_viewport()
    expect(page.locator("#clusters figcaption")).to_contain_text("scroll for more", use_inner_text=True)


def test_a_large_model_is_named_and_builds_only_the_scene_that_is_shown(visit):
    page = visit(sepset.explain(grid(7, 7).annotate(title="A <grid>")).html())
    assert "A <grid>" in page.title()
    expect(page.locator("h2")).to_have_text(["The model: A <grid>"])
    step = (link := page.locator("td a").first).inner_text()
    link.click()
    assert page.locator("h2:visible").inner_text().startswith(f"Step {step}:")
