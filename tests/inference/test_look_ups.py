"""Answers that can be indexed by a variable's name."""

import numpy as np
import pytest

import sepset
from sepset import Factor, Model, ModelError

VARIABLES = {"rain": ["no", "yes"], "wet": ["no", "yes"]}
FACTORS = [Factor(["rain", "wet"], [[0.9, 0.1], [0.3, 0.7]]), Factor(["rain"], [0.8, 0.2])]


def test_a_sensitivity_goes_by_child_or_by_position():
    slopes = sepset.infer(Model.bayesian(VARIABLES, FACTORS)).sensitivity("wet", "yes")
    assert slopes["rain"] == pytest.approx([-0.6, 0.6])
    assert slopes[np.int64(1)] == pytest.approx([-0.6, 0.6])
    assert [each.derivative for each in slopes.top(k=2)] == pytest.approx([-0.8, 0.8])
    with pytest.raises(ModelError, match="did you mean 'rain'"):
        slopes["rainy"]
    with pytest.raises(ModelError, match="go by position"):
        sepset.infer(Model(VARIABLES, FACTORS)).sensitivity("wet", "yes")["rain"]


def test_a_decoding_gives_a_label_by_name():
    best = sepset.infer(Model.bayesian(VARIABLES, FACTORS), {"wet": "yes"}).decode()
    assert (best["rain"], best["wet"]) == ("yes", "yes")
    with pytest.raises(ModelError, match="did you mean 'rain'"):
        best["rainy"]


def test_a_decoded_grid_gives_a_label_by_pixel():
    best = sepset.decode_grid([[[9, 1], [1, 9]]], [[2, 1], [1, 2]])
    assert (best[0, 0], best[0, 1]) == (0, 1)
