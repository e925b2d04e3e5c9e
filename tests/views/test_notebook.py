import re
import sys
from base64 import b64decode
from html import unescape

import awkward
import numpy as np
import pytest
from oracle import grid
from student import ORDER, STUDENT

import sepset


def rows(subject):
    found = re.findall(r"<tr.*?</tr>", subject._repr_html_())
    return [[unescape(cell) for cell in re.findall(r"<t[dh].*?>([^<]*)<", row) if cell] for row in found]


def picture(subject):
    return b64decode(re.search(r'base64,([^"]*)', subject._repr_html_())[1]).decode()


@pytest.fixture
def no_plot_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setitem(sys.modules, "jinja2", None)


def test_a_factor_has_its_last_variable_across_the_top():
    assert rows(STUDENT.factors[3]) == [["I"], ["S", "T", "F"], ["T", "1.9", "0.4"], ["F", "0.1", "1.6"]]
    assert rows(sepset.Factor([], 3)) == [["value"], ["3"]]
    assert "Natural logs" in sepset.Factor.from_log(["A"], [0, -800])._repr_html_()


def test_an_elimination_lists_its_steps():
    step = rows(sepset.eliminate(STUDENT, ORDER))[5]
    assert step == ["5", "G", "φ6, τ3, τ4", "G, S, L, J", "S, L, J", "16 entries"]


def test_small_things_are_pictures():
    assert ">G<" in picture(STUDENT)
    assert ">Cluster 8<" in picture(sepset.JunctionTree(STUDENT))
    assert ">observed<" in picture(sepset.infer(STUDENT, {"G": "F"}))


def test_without_the_extra_they_are_tables(no_plot_extra):
    model = sepset.Model({"C": ["T", "F"], "D": 2}, [sepset.Factor(["C", "D"], [[1, 2], [3, 4]])])
    assert rows(model)[1:] == [["C", "T, F", "2"], ["D", "0, 1", "2"]]
    assert rows(sepset.JunctionTree(model, ["C", "D"]))[1] == ["1", "C", "φ1", "C, D", "D", "4 entries"]
    assert rows(sepset.infer(model, {"D": 0}))[1:4] == [
        ["C", "T", "0.250000"],
        ["F", "0.750000"],
        ["D (observed)", "0", "1.000000"],
    ]
    assert sepset.explain(model)._repr_html_() is None
    for attempt in (lambda: sepset.draw(model), sepset.explain(model).html):
        with pytest.raises(sepset.SepsetError, match=r'pip install "\.\[plot\]"'):
            attempt()


def test_names_stay_text(no_plot_extra):
    model = awkward.MODEL
    for subject in (model, sepset.infer(model), sepset.eliminate(model), sepset.JunctionTree(model)):
        assert {cell for row in rows(subject) for cell in row} >= set(awkward.SHOWN.values())
    for subject in (model.factors[1], sepset.infer(model, {awkward.NAMES[0]: ""})):
        assert "<img" not in subject._repr_html_()


def test_large_things_are_cut_short():
    model = grid(250, 4)
    for subject, footer in [
        (model, "Rows 1 to 32 of 1,000"),
        (sepset.Factor(range(20), np.ones([2] * 20)), "Rows 1 to 32 of 524,288"),
        (sepset.infer(model), "Rows 1 to 100 of 2,000"),
        (sepset.eliminate(model, range(1000)), "The 32 largest of 1,000 steps"),
        (sepset.JunctionTree(model, range(1000)), "The 32 largest of 1,000 steps"),
    ]:
        assert footer in subject._repr_html_()
        assert len(rows(subject)) <= 101


def test_a_display_starts_no_long_work():
    assert "nothing was run" in sepset.infer(grid(32, 32))._repr_html_()
    assert "too large to list" in sepset.JunctionTree(grid(30_000, 1))._repr_html_()


def test_impossible_evidence_is_explained_and_not_raised():
    assert "probability zero" in sepset.infer(STUDENT, likelihoods={"C": [0, 0]})._repr_html_()
