"""`sepset decide`, and the other commands on a decision network."""

import json

import pytest

import sepset

OIL = "examples/oil.xdsl"


@pytest.fixture
def noted(command):
    """Standard output, of a command that must say that it follows the best policy."""

    def run(*arguments):
        code, out, err = command(*arguments)
        assert (code, err.count("under the best policy")) == (0, 1), err
        return out

    return run


def test_decide_prints_the_first_action_the_options_and_the_policies(run):
    lines = [" ".join(line.split()) for line in run("decide", OIL, "--value-of", "oil").splitlines()]
    assert lines[:2] == ["Best first action: test = yes", "Expected utility: 22.5"]
    assert {"no 20", "yes closed yes 87.5", "no none yes 20", "oil 32.5"} <= set(lines)
    assert "Rows 1 to 2 of 4" in run("decide", OIL, "--limit", "2")
    assert "drill depends on result" in run("decide", OIL, "-e", "test=yes")


def test_decide_gives_json_under_evidence(run):
    found = run("decide", OIL, "-e", "test=yes", "-e", "result=closed", "--json")
    assert found["expected_utility"] == pytest.approx(77.5)
    assert (found["decision"], found["best"]) == ("drill", ["yes"])
    assert found["options"] == pytest.approx({"yes": 77.5, "no": -10})
    assert run("decide", OIL, "--do", "oil=wet", "--json")["expected_utility"] == pytest.approx(50)
    assert run("decide", OIL, "-e", "test=no", "-e", "drill=no", "--json")["decision"] is None


def test_decide_reports_ties_and_keeps_names_from_the_terminal(run, tmp_path):
    sepset.save(sepset.DecisionNetwork({"d\x1b": ["a\x1b", "b"]}, [], {"d\x1b": []}), tmp_path / "n.json")
    text = run("decide", tmp_path / "n.json")
    assert "d\\x1b = a\\x1b or b (tie)" in text
    assert "\x1b" not in text


def test_other_commands_answer_under_the_best_policy(noted):
    def drills(*arguments):
        return json.loads(noted("marginals", OIL, "--json", *arguments))["marginals"]["drill"]["yes"]

    assert drills() == pytest.approx(0.59)
    assert [drills("-e", finding) for finding in ("test=no", "result=diffuse", "oil=dry")] == [1, 0, 0]
    for command in ("decode", "plan", "treewidth", "explain", "sample"):
        assert noted(command, OIL)


def test_files_keep_the_decisions_or_the_policy(run, tmp_path):
    run("convert", OIL, tmp_path / "oil.net")
    run("decide", tmp_path / "oil.net", "-o", tmp_path / "policy.bif")
    assert sepset.infer(sepset.load(tmp_path / "policy.bif"))["drill"]["yes"] == pytest.approx(0.59)
    assert (
        run("marginals", "tests/decisions/samples/utility_only.xdsl", "--json")["marginals"]["A"]["y"] == 0.3
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["decide", OIL, "-e", "result=open"], 2, "consequence of the decision 'test'"),
        (["decide", OIL, "-e", "test=no", "-e", "result=open"], 3, "probability zero"),
        (["marginals", OIL, "-e", "oil=dry", "-e", "result=open"], 3, "never leads to"),
        (["decide", OIL, "--memory", "100"], 4, "raise --memory"),
        (["decide", "examples/asia.bif"], 2, "nothing to decide"),
        (["fit", OIL, "examples/cases.csv", "-o", "unwritten.json"], 2, "cannot be fitted"),
    ],
)
def test_refusals_name_their_cause(run, arguments, status, message):
    assert message in run(*arguments, status=status)


def test_impacts_choose_the_policy_again_without_each_finding(noted):
    (impact,) = json.loads(noted("impacts", OIL, "-t", "drill", "-e", "oil=dry", "--json"))["impacts"]
    # Knowing nothing, one tests, and drills unless the result is diffuse. A dry well is never drilled.
    assert impact["without"] == pytest.approx({"yes": 0.59, "no": 0.41})
    assert impact["distance"] == pytest.approx(0.59)


def test_a_decision_is_not_offered_as_something_to_observe(noted):
    assert list(json.loads(noted("information", OIL, "-t", "oil", "--json"))["information"]) == ["result"]


def test_sensitivity_leaves_out_the_policies(noted):
    text = noted("sensitivity", OIL, "-t", "drill=yes", "-k", "1000")
    assert "oil=soaking" in text
    assert "drill=" not in text


def test_only_situations_that_can_arise_are_listed(run):
    assert "cannot arise" not in run("decide", OIL)
    situations = [rule["situation"] for rule in run("decide", OIL, "--json")["policies"]["drill"]["rules"]]
    assert situations == [["yes", "closed"], ["yes", "open"], ["yes", "diffuse"], ["no", "none"]]


def test_a_listing_that_is_over_the_budget_is_refused_before_anything_is_written(run, tmp_path):
    factors = [sepset.Factor([name], [1 / 300] * 300) for name in "ab"]
    utility = sepset.Utility(["a", "b", "d"], [[[0, 1]] * 300] * 300)
    network = sepset.DecisionNetwork({"a": 300, "b": 300, "d": 2}, factors, {"d": ["a", "b"]}, [utility])
    sepset.save(network, tmp_path / "n.json")
    arguments = "decide", tmp_path / "n.json", "--memory", "40MB"
    for flags in (["--json"], ["--limit", 100_000]):
        assert "Listing the policies" in run(*arguments, *flags, "-o", tmp_path / "out.json", status=4)
    assert not (tmp_path / "out.json").exists()
    assert "Rows 1 to 100 of 90,000" in run(*arguments)
