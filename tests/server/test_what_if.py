"""The what-if page, in a real browser against a real server."""

import json
import math
import subprocess
import sys

import awkward
import pytest
from browsing import needs_browser
from playwright.sync_api import expect
from serving import served
from what_if import FIND_CLASHES, bars, card, expected, row, settled, type_over

import sepset
from sepset.model.model import with_saved_evidence

pytestmark = [needs_browser, pytest.mark.slow]
ASIA = sepset.load("examples/asia.bif")
WIDE, NARROW = 1280, 390


def test_the_numbers_are_the_commands(visit):
    page = visit(ASIA)
    row(page, "xray", "yes").click()
    page.get_by_role("button", name="Rule out").click()
    row(page, "dyspnoea", "no").click()
    page.get_by_role("button", name="Intervene").click()
    row(page, "bronchitis", "no").click()
    arguments = "marginals examples/asia.bif --json -e xray=yes -e dyspnoea=yes --do bronchitis=no"
    printed = json.loads(subprocess.check_output([sys.executable, "-m", "sepset", *arguments.split()]))
    shown = dict(zip(ASIA.variables, bars(page)[::2], strict=True))
    for name, table in printed["marginals"].items():
        assert shown[name] == pytest.approx(table["yes"])
    cancer = printed["marginals"]["cancer"]["yes"]
    assert row(page, "cancer", "yes").inner_text().split() == [
        "yes",
        f"{100 * (cancer - 0.055):+.1f}",
        f"{cancer:.1%}",
    ]


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_the_address_holds_the_state(visit, width):
    page = visit(ASIA, width=width, token="a-token-for-the-tests")
    row(page, "xray", "yes").click()
    row(page, "smoker", "no").press("Enter")
    page.reload()
    assert bars(page) == expected(ASIA, {"xray": "yes", "smoker": "no"})
    page.go_back()
    expect(row(page, "smoker", "no")).to_have_attribute("aria-pressed", "false")
    assert bars(page) == expected(ASIA, {"xray": "yes"})
    page.go_forward()
    expect(row(page, "smoker", "no")).to_have_attribute("aria-pressed", "true")
    row(page, "xray", "yes").click()
    assert bars(page) == expected(ASIA, {"smoker": "no"})
    assert page.evaluate(FIND_CLASHES) == []


def test_a_target_on_a_phone(visit):
    page = visit(ASIA, "is.xray=yes&is.smoker=no", NARROW)
    page.get_by_role("button", name="Target cancer").click()
    page.get_by_role("button", name="Summary").click()
    page.get_by_label("Label of the target").select_option("yes")
    pushes = settled(page).locator("#impacts li").all_inner_texts()
    assert [text.splitlines()[0] for text in pushes] == ["xray is yes", "smoker is no"]
    assert "Added to the other findings, it lowers it from 48.9% to 14.2%." in pushes[1]
    assert page.locator("#explanation li").count() == 6


def test_impossible_evidence_keeps_the_last_answer(visit):
    page = visit(ASIA, "is.asia=yes&is.cancer=yes")
    row(page, "either", "no").click()
    assert bars(page) == expected(ASIA, {"asia": "yes", "cancer": "yes"})
    assert page.locator(".card.conflict h3").all_inner_texts() == ["cancer", "either"]
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    assert page.url.endswith("#is.asia=yes&is.cancer=yes")


def test_a_link_for_another_model_says_what_is_wrong(visit):
    page = visit(ASIA, "is.weather=wet&target=nothing&view=odd")
    assert "no variable 'weather'" in page.get_by_role("alert").inner_text()
    page.get_by_role("button", name="Clear weather").click()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_slow_answer_does_not_overwrite_a_newer_one(visit):
    page, held = visit(ASIA), []
    page.route("**/api/marginals", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/marginals"):
        row(page, "xray", "yes").click()
    row(page, "xray", "no").click()
    settled(page)
    held[0].continue_()
    page.wait_for_timeout(200)
    assert bars(page) == expected(ASIA, {"xray": "no"})


def test_typing_a_number(visit):
    model = sepset.Model.bayesian(
        {"age": sepset.Intervals([0, 18, 65, math.inf]), "works": ["yes", "no"]},
        [
            sepset.Factor(["age"], [0.2, 0.6, 0.2]),
            sepset.Factor(["age", "works"], [[0.1, 0.9], [0.8, 0.2], [0.3, 0.7]]),
        ],
    )
    page = visit(model)
    box = page.get_by_label("Value of age")
    for typed in ("42,5", "1,500", "-3"):  # The second is ambiguous, and the third is in no interval.
        type_over(box, typed)
        box.press("Enter")
        assert bars(page) == pytest.approx([0, 1, 0, 0.8, 0.2])
    assert "-3" in page.get_by_role("alert").inner_text()
    type_over(box, "old")
    box.press("Enter")
    page.get_by_role("button", name="Undo").click()
    expect(box).to_have_value("42,5")


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_names_stay_text(visit, width):
    model = awkward.MODEL.rename({"{{7*7}}": "__proto__"}).annotate(title="<b>x</b>", comment="<b>y</b>")
    page, names = visit(model, width=width), list(model.variables)
    assert page.locator(".card h3").all_text_contents() == [awkward.SHOWN.get(name, name) for name in names]
    for at in (0, 5, 6, 7):
        page.locator(".card").nth(at).locator(".row").last.click()
    page.locator(".aim").nth(1).click()
    page.reload()
    assert bars(page) == expected(model, {names[at]: "" for at in (0, 5, 6, 7)})
    assert page.locator("#impacts li").count() == 4
    assert page.locator("b, img[src=x]").count() == 0
    assert page.evaluate(FIND_CLASHES) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_positions_pan_zoom_and_search(visit):
    places = {name: (100 * (at % 4), -40 * (at // 4)) for at, name in enumerate(ASIA.variables)}
    page = visit(ASIA.annotate(positions=places))
    boxes = [card(page, name).bounding_box() for name in places]
    assert boxes[0]["x"] == boxes[4]["x"] < boxes[1]["x"]
    assert boxes[4]["y"] < boxes[0]["y"] == boxes[1]["y"]
    assert page.evaluate(FIND_CLASHES) == []
    row(page, "asia", "yes").hover()
    page.mouse.down()
    page.mouse.move(600, 700, steps=3)
    page.mouse.up()
    page.get_by_role("button", name="Zoom in").click()
    moved = card(page, "asia").bounding_box()
    assert moved["y"] > boxes[0]["y"] + 50
    assert moved["width"] == pytest.approx(1.3 * boxes[0]["width"], rel=1e-3)
    assert page.locator(".row[aria-pressed=true]").count() == 0
    page.keyboard.type("/dysp\n\n")
    expect(row(page, "dyspnoea", "yes")).to_be_in_viewport()
    assert bars(page) == expected(ASIA, {"dyspnoea": "yes"})


def test_a_large_model_is_a_list_that_can_be_filtered(visit):
    page = visit(sepset.Model(dict.fromkeys(range(120), 2), []))
    assert page.locator(".card").count() == 60
    type_over(page.get_by_role("searchbox"), "x11")
    expect(page.locator(".card h3")).to_have_text(["x11", *(f"x11{digit}" for digit in range(10))])


def test_each_options_expected_utility(visit):
    page = visit(sepset.load("examples/oil.xdsl"))
    options = page.locator("#decisions li")
    assert [text.split() for text in options.all_inner_texts()[:2]] == [["yesbest", "22.5"], ["no", "20"]]
    row(page, "test", "yes").click()
    assert "drill: if chosen without knowing result" in settled(page).locator("#decisions").inner_text()
    row(page, "result", "closed").click()
    assert settled(page).locator("#decisions li:has(em) .value").inner_text() == "77.5"
    assert page.evaluate(FIND_CLASHES) == []


def test_what_a_decision_knows_and_what_its_policy_rules_out(visit):
    page = visit(sepset.load("examples/oil.xdsl"), "is.result=none&target=oil")
    assert "test follows the best policy; result is none" in page.get_by_role("alert").inner_text()
    row(page, "test", "no").click()
    expect(page.locator("#impacts li", has_text="test is no")).to_contain_text("the others need it")
    page.get_by_role("button", name="Intervene").click()
    row(page, "test", "no").click()
    expect(page.locator("#decisions h3")).to_have_text(["drill: to decide now"])


def test_during_a_conflict_no_answer_stands_under_another_target(visit):
    page = visit(ASIA, "is.cancer=yes&target=cancer")
    row(page, "either", "no").click()
    settled(page).get_by_role("button", name="Target smoker").click()
    assert page.locator("#impacts").inner_text() == page.locator("#information").inner_text() == ""
    page.get_by_role("button", name="Zoom in").click(timeout=5000)  # The message does not cover it.
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#impacts strong")).to_have_text(f"{0.1 / 0.11:.1%}")


def test_the_summary_is_marked_as_waiting_while_the_bars_are(visit):
    page, held = visit(ASIA, "target=cancer"), []
    page.route("**/api/marginals", lambda route: held.append(route), times=1)
    row(page, "xray", "yes").click()
    expect(page.locator("aside [aria-busy=true]")).to_have_count(3)


def test_the_keyboard_keeps_its_place_among_the_findings(visit):
    page = visit(ASIA, "is.xray=yes&is.smoker=no")
    page.get_by_role("button", name="Clear xray").press("Enter")
    expect(settled(page).get_by_role("button", name="Clear smoker")).to_be_focused()


def test_the_findings_saved_in_the_file_replace_the_others(visit):
    variables = {"age": sepset.Intervals([0, 18, 65]), "ill": [False, True], "pain": [0, 1, 2], "other": 2}
    model = with_saved_evidence(sepset.Model(variables, []), {"age": 42.5, "ill": True, "pain": {1, 2}})
    page = visit(model, "is.other=1")
    page.get_by_role("button", name="Use the file's").click()
    assert bars(page) == pytest.approx([0, 1, 0, 1, 0, 0.5, 0.5, 0.5, 0.5])


def test_a_browser_that_blocks_site_data(visit):
    page = visit(ASIA, "is.xray=yes")
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error('denied'); }})")
    page.reload()
    assert bars(page) == expected(ASIA, {"xray": "yes"})


def test_a_busy_server_can_be_asked_again(browser):
    with served(ASIA) as address, browser.new_page() as page:  # Not `visit`, since the refusal is logged.
        page.goto(address)
        refusal = {"status": 429, "json": {"error": "busy"}}
        settled(page).route("**/api/marginals", lambda route: route.fulfill(**refusal), times=1)
        row(page, "xray", "yes").click()
        page.get_by_role("button", name="Try again").click()
        assert bars(page) == expected(ASIA, {"xray": "yes"})
