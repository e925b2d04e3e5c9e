"""Every list of results is still a list or a dict, and also has a data frame and a notebook display."""

import pickle
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import Factor, Model

EXAMPLES = Path(__file__).parents[1] / "examples"
MODEL = Model.bayesian(
    {"a": ["yes", "no"], "b": ["<x>", "y"]},
    [Factor(["a"], [0.3, 0.7]), Factor(["a", "b"], [[0.8, 0.2], [0.1, 0.9]])],
)
PRIOR, GIVEN = sepset.infer(MODEL), sepset.infer(MODEL, {"b": "y"})
UMBRELLA = sepset.load(EXAMPLES / "umbrella.json")
JOINT = np.array([[0.24, 0.06], [0.07, 0.63]])


def strategy():
    return sepset.load(EXAMPLES / "oil.xdsl").solve()


def iterations():
    blank = Model.bayesian({"a": ["yes", "no"]}, [Factor.blank(["a"])])
    return sepset.fit(blank, pd.DataFrame({"a": ["yes", "no"]})).fit_report.iterations


# How to get each result, the type that it must have, and some columns of its frame.
RESULTS = {
    "top": (lambda: PRIOR.top(2), list, {"a": ["no", "yes"], "probability": [0.63, 0.24]}),
    "no top": (lambda: PRIOR.top(0), list, {"a": [], "log_score": []}),
    "decoding": (PRIOR.decode, sepset.Decoding, {"variable": ["a", "b"], "label": ["no", "y"]}),
    "impacts": (lambda: GIVEN.impacts("a"), list, {"without": [0.7], "distance": [0.63 / 0.69 - 0.7]}),
    "information": (
        lambda: PRIOR.information("a"),
        dict,
        {"variable": ["b"], "nats": [(JOINT * np.log(JOINT / np.outer([0.3, 0.7], [0.31, 0.69]))).sum()]},
    ),
    "sensitivity": (
        lambda: PRIOR.sensitivity("b", "y"),
        object,
        {"factor": [0, 0, 1, 1, 1, 1], "derivative": [-0.7, 0.7, -0.3, 0.3, -0.7, 0.7]},
    ),
    "influences": (lambda: PRIOR.sensitivity("a", "no").top(2), list, {"entry": ["a=yes", "a=no"]}),
    "factor marginals": (PRIOR.factor_marginals, object, {"probability": [0.3, 0.7, *JOINT.flat]}),
    "orders": (lambda: sepset.compare_orders(MODEL), list, {"width": [1] * 5}),
    "steps": (lambda: sepset.eliminate(MODEL, ["a", "b"]).steps, tuple, {"scope": ["a, b", "b"]}),
    "messages": (
        lambda: sepset.JunctionTree(MODEL, order=["a", "b"]).messages(),
        object,
        {"sender": [0, 0, 1, 1], "value": [0.31, 0.69, 1, 1]},
    ),
    "options": (lambda: strategy().options("test"), dict, {"expected_utility": [22.5, 20]}),
    "regrets": (lambda: strategy().policy["test"].regrets(), dict, {"regret": [0, 2.5]}),
    "iterations": (iterations, tuple, {"number": [1], "log_likelihood": [np.log(0.25)]}),
    "path": (lambda: UMBRELLA.infer({"umbrella": ["yes"]}).decode(), object, {"rain": ["yes"]}),
    "sequences": (
        lambda: UMBRELLA.infer({"umbrella": ["yes", "no"]}, sequence=[7, 8]).sequence_log_evidence,
        dict,
        {"sequence": [7, 8], "log_evidence": [np.log(0.55), np.log(0.45)]},
    ),
}


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_has_a_frame_and_a_display(name, library):
    make, kind, expected = RESULTS[name]
    result = make()
    assert isinstance(result, kind)
    for each in (result, pickle.loads(pickle.dumps(result))):
        frame = nw.from_native(each.to_frame(library))
        for heading, cells in expected.items():
            assert frame[heading].to_list() == pytest.approx(cells)
    assert "<table>" in result._repr_html_() or name == "messages"
    assert "<x>" not in result._repr_html_()


def test_a_variable_keeps_its_name_among_the_scores():
    frame = sepset.infer(MODEL.rename({"a": "probability"})).top(1).to_frame()
    assert list(frame) == ["probability", "b", "log_score", "probability_"]


def test_a_display_shows_part_of_a_large_result():
    posterior = sepset.infer(Model.pairwise([[1, 2]] * 50, [(0, 1)], [[2, 1], [1, 2]]))
    assert "32 rows and 20 columns" in posterior.top(40)._repr_html_()


@pytest.mark.parametrize("filtered", [False, True])
def test_a_track_gives_several_targets_in_the_order_of_its_rows(filtered):
    days = {"office": ["n", "s", "n"], "day": [2, 1, 1], "umbrella": ["yes", "no", None]}
    track = UMBRELLA.infer(days, sequence="office", time="day")
    frame = track.to_frame(["umbrella", "rain"], filtered=filtered)
    assert (frame["sequence"].tolist(), frame["step"].tolist()) == (["n", "s", "n"], [1, 0, 0])
    first = sepset.infer(UMBRELLA.unroll(2), {} if filtered else {("umbrella", 1): "yes"})
    assert frame["P(rain=yes)"].tolist() == pytest.approx([9 / 11, 1 / 9, first["rain", 0]["yes"]])
    assert frame["P(umbrella=yes)"].tolist() == pytest.approx([1, 0, first["umbrella", 0]["yes"]])
    assert (
        list(track.to_frame())
        == list(track.to_frame("rain"))
        == ["sequence", "step", "P(rain=yes)", "P(rain=no)"]
    )
