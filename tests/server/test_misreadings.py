"""What a newcomer must not be able to misread on the what-if page, on a laptop and on a phone."""

from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from browsing import needs_browser
from playwright.sync_api import expect
from serving import served
from what_if import bars, card, expected, row, settled, type_over

import sepset
from sepset import Factor, Model

pytestmark = [needs_browser, pytest.mark.slow]
ASIA, OIL = sepset.load("examples/asia.bif"), sepset.load("examples/oil.xdsl")
# The height in pixels of the smallest name on any card.
SMALLEST_NAME = """() => Math.min(...[...document.querySelectorAll(".card")].map((card) => {
  const gist = card.querySelector(".gist");
  const name = gist.offsetWidth ? gist : card.querySelector("h3");
  return parseFloat(getComputedStyle(name).fontSize) * card.getBoundingClientRect().width / card.offsetWidth;
}))"""


@pytest.fixture(params=[1280, pytest.param(390, marks=pytest.mark.thorough)], ids=["laptop", "phone"])
def show(request, visit):
    return lambda model, state="": visit(model, state, request.param)


@pytest.fixture(scope="module")
def loans():
    return sepset.learn(pd.read_csv("examples/loans.csv"), ignore=["loan_id"])


def summary(page):
    if (tab := page.get_by_role("button", name="Summary")).is_visible():
        tab.click()
    return settled(page).locator("aside")


def typed(page, name, text):
    type_over(page.get_by_label(f"Value of {name}"), text)
    page.get_by_label(f"Value of {name}").blur()
    return card(settled(page), name)


def ladder(count=36):
    """Four chains side by side, whose links are strong."""
    names = [f"n{at}" for at in range(count)]
    links = [Factor([*pair], [[0.9, 0.1], [0.1, 0.9]]) for pair in zip(names, names[4:], strict=False)]
    return Model.bayesian(
        dict.fromkeys(names, ("yes", "no")), [*(Factor([name], [0.5, 0.5]) for name in names[:4]), *links]
    )


def test_a_large_network_is_legible_and_its_movers_are_marked_and_listed(show):
    page = show(ladder(), "is.n0=yes")
    assert page.evaluate(SMALLEST_NAME) >= 9
    page.get_by_role("button", name="Network").click()
    assert page.evaluate(SMALLEST_NAME) >= 9
    assert page.locator(".card.moved").count() == 7
    type_over(page.get_by_role("searchbox"), "n35")
    row(page, "n35", "no").click()
    expect(page.locator(".faint")).to_have_count(0)
    assert summary(page).locator("#movers li").first.inner_text().split() == [
        "n4",
        "is",
        "yes",
        "50.0%",
        "→",
        "90.0%",
    ]


@pytest.mark.parametrize("slip", ["is.either=no", "is.either=maybe", "not.either=maybe", "do.weather=wet"])
def test_undo_takes_back_only_the_offending_finding(show, slip):
    page = show(ASIA, f"is.asia=yes&is.cancer=yes&{slip}&is.smoker=no")
    page.get_by_role("button", name="Undo").click()
    assert bars(page) == expected(ASIA, {"asia": "yes", "cancer": "yes", "smoker": "no"})


def test_the_targets_label_is_named_and_stays(show):
    for state, chance in (("is.xray=yes", "48.9%"), ("is.xray=yes&is.smoker=yes", "64.6%")):
        figure = summary(show(ASIA, f"{state}&target=cancer")).locator("#impacts .figure")
        assert figure.inner_text() == f"{chance} chance that cancer is yes"


def test_each_finding_and_intervention_has_its_effect_alone_and_with_the_others(show):
    effects = summary(show(ASIA, "is.cancer=yes&do.either=yes&target=xray")).locator("#impacts li")
    assert effects.count() == 2
    for words in ("cancer is yes", "either is set to yes"):
        expect(effects.filter(has_text=words)).to_contain_text(
            "On its own, it raises it from 11.0% to 98.0%."
        )
        expect(effects.filter(has_text=words)).to_contain_text(
            "Added to the other findings, it changes nothing."
        )


def test_the_page_reloads_when_the_server_has_another_model(browser):
    edited = ASIA.set("smoker", {}, [0.1, 0.9])
    with browser.new_page() as page:
        with served(ASIA) as address:
            page.goto(address)
            settled(page)
        with served(edited, port=urlsplit(address).port):
            row(page, "xray", "yes").click()
            expect(page.locator("#notice")).to_contain_text("started again")
            assert bars(page) == expected(edited, {"xray": "yes"})


def test_a_number_is_taken_or_its_message_stays(show, loans):
    page = show(loans)
    expect(typed(page, "income", "60,000")).to_contain_text("Type 60000 or 60.")
    row(page, "home", "own").click()
    expect(card(settled(page), "income")).to_contain_text("Not used.")
    expect(page.get_by_label("Value of income")).to_have_value("60,000")
    expect(typed(page, "income", "60000")).not_to_contain_text("Not used.")
    assert bars(page) == expected(loans, {"home": "own", "income": 60000})


def test_a_number_far_from_the_data_gets_a_remark(show, loans):
    page = show(loans)
    for name, text in (("debt_ratio", "35"), ("late_payments", "-3"), ("income", "46.100")):
        expect(typed(page, name, text)).to_contain_text("is far outside the data")
    expect(typed(page, "income", "46100")).not_to_contain_text("outside")


def test_a_number_obeys_the_chosen_action(show, loans):
    page, labels = show(loans), loans.variables["income"]
    page.get_by_role("button", name="Intervene").click()
    typed(page, "income", "20000")
    assert bars(page) == expected(loans.do({"income": 20000}))
    page.get_by_role("button", name="Rule out").click()
    typed(page, "income", "90000")
    assert bars(page) == expected(loans, {"income": set(labels[:-1])})


@pytest.mark.parametrize(
    ("model", "state", "decision", "best", "shown"),
    [
        (OIL, "is.test=no", "drill", "yes", "20"),
        (OIL, "is.test=yes&is.result=diffuse", "drill", "no", "\N{MINUS SIGN}10"),
        (
            OIL.replace(sepset.Utility(["test"], [2_499_990, 2_500_000], "cost")),
            "",
            "test",
            "yes",
            "2,500,022.5",
        ),
    ],
)
def test_the_best_action_is_plain_on_its_card(show, model, state, decision, best, shown):
    page = show(model, state)
    assert row(page, decision, best).inner_text().split() == [best, "best", shown]
    widths = [
        each.locator(".fill").evaluate("(bar) => parseFloat(bar.style.width)")
        for each in card(page, decision).locator(".row").all()
    ]
    assert model.variables[decision][np.argmax(widths)] == best
    expect(page.get_by_text(f"Best action: {decision} = {best}").filter(visible=True)).to_have_count(1)


def test_what_to_observe_is_limited_to_what_can_be(show):
    panel = summary(page := show(ASIA, "target=cancer"))
    names = panel.locator("#information [data-act=reveal]")
    expect(names).to_have_text(["xray", "smoker", "dyspnoea"])
    assert "nats" not in panel.inner_text()
    page.get_by_role("button", name="xray cannot be observed").click()
    page.get_by_label("Among").select_option("all")
    page.reload()
    expect(names).to_have_text(["either", "smoker", "dyspnoea", "bronchitis"])


def test_search_ignores_accents_and_order_and_the_menu_is_sorted(show):
    page = show(ladder().rename({"n1": "Dyspnée", "n2": "R_APB_FORCE"}))
    for text, name in (("dyspnee", "Dyspnée"), ("force apb", "R_APB_FORCE")):
        type_over(page.get_by_role("searchbox"), text)
        expect(page.locator(".card h3")).to_have_text([name])
    options = summary(page).locator("#target-name option")
    assert options.all_inner_texts()[1:5] == ["Dyspnée", "n0", "n3", "n4"]
    type_over(page.get_by_label("Narrow the menu"), "apb")
    expect(options).to_have_text(["Choose a variable…", "R_APB_FORCE"])


@pytest.mark.parametrize("size", [(320, 568), (844, 390)])
def test_a_small_screen_shows_the_findings_in_a_list_that_fits(visit, size):
    page = visit(ASIA, "is.xray=yes&since=last", *size)
    expect(page.locator("#strip").get_by_text("is yes")).to_be_in_viewport()
    assert page.evaluate("[document.body.dataset.view, document.documentElement.scrollWidth]") == [
        "list",
        size[0],
    ]
    for button in page.locator("#actions button, #views button, #theme").all():
        expect(button).to_be_in_viewport(ratio=0.99)
    expect(summary(page).get_by_label("Change since")).to_have_value("last")


def test_a_conflict_names_both_sides_and_outlasts_other_messages(show):
    page = show(ASIA, "do.cancer=yes&is.either=no&not.xray=yes&do.smoker=no")
    expect(page.get_by_role("alert")).to_contain_text("true: cancer is set to yes; either is no.")
    page.get_by_role("button", name="Rule out").click()
    row(page, "xray", "no").click()
    expect(page.locator("#notice")).to_contain_text("has to remain")
    expect(page.get_by_role("alert")).to_contain_text("either is no")


def test_ranges_and_tiny_chances_are_words(show, loans):
    labels = card(show(loans), "income").locator(".label").all_inner_texts()
    assert (labels[0], labels[1], labels[-1]) == ("under 28,500", "28,500 to 36,400", "54,300 or more")
    rare = Model.bayesian({"a": 2}, [Factor(["a"], [4e-39, 1])])
    assert "less than 1 in a billion" in summary(show(rare, "is.a=0")).inner_text()


def test_a_link_without_its_token_gets_a_sentence(browser):
    with served(ASIA, "a-token-for-the-tests") as address, browser.new_page() as page:
        page.goto(address.partition("?")[0])
        expect(page.locator("p")).to_contain_text("Ask whoever shared it")


def test_measurements_intervals_and_rows_with_no_cases(show):
    model = ASIA.add({"weight": float}, sepset.Gaussian(["smoker"], "weight", [70, 76], 4))
    page = show(model)
    expect(card(page, "weight")).to_contain_text("about 73, give or take 5")
    row(page, "smoker", "no").click()
    expect(page.locator("#movers")).to_contain_text("73 → 76")
    row(page, "smoker", "no").click()
    typed(page, "weight", "68.5")
    assert bars(page) == expected(model, {"weight": 68.5})
    blank = Model.bayesian({"a": 2, "b": 2}, [Factor.blank(["a"]), Factor.blank(["a", "b"])])
    page = show(fitted := sepset.fit(blank, pd.DataFrame({"a": [0] * 20, "b": [0, 1] * 10})), "is.a=1")
    low, high = sepset.infer(fitted, {"a": 1}).interval(["a", "b"])
    assert f"between {low['b'][0]:.1%} and {high['b'][0]:.1%}" in row(page, "b", "0").get_attribute("title")
    expect(page.locator("#remarks")).to_contain_text("the data never had: b (100%)")


def test_a_press_that_leaves_a_number_box_counts_and_so_does_the_number(show, loans):
    page = show(loans, "view=list")
    type_over(page.get_by_label("Value of income"), "60000")
    row(page, "debt_ratio", "under 0.19").click(delay=150)
    expect(page.locator("#findings li")).to_have_count(2)
    assert bars(page) == expected(loans, {"income": 60000, "debt_ratio": 0.1})


def test_a_test_result_and_a_column_of_the_data_can_be_observed(show, loans):
    expect(summary(show(OIL, "target=oil&is.test=yes")).locator("#information li")).to_contain_text(
        ["result"]
    )
    expect(summary(show(loans, "target=defaulted")).locator("#information")).to_contain_text("income")


def test_no_click_is_invented_after_a_reload(show):
    expect(summary(show(ASIA, "since=last&is.xray=yes")).locator("#movers")).to_contain_text("no click yet")
