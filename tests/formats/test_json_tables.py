"""JSON tables that are read all at once, against the same files read factor by factor."""

import json
import random

import numpy as np
import pytest

import sepset
from sepset.formats.models import json as json_format

DOCUMENT = {
    "version": 1,
    "variables": {"stable": [0, 1], "b": [0.0, 1.0], "c": [False, True], "d": 3, "e": 1},
    "factors": [
        {"scope": ["stable", "d"], "table": [[1, 0.25, 3e-7], [0, 12, 1e30]]},
        {"scope": [], "table": 2.5},
        {"comment": 'a "table": [1]}', "scope": ["c", "e", "b"], "log_table": [[[None, -1.5]], [[2, -0.0]]]},
        {"scope": ["d"], "table": [0.1, 0.2, 0.7]},
    ],
}


def outcome(path):
    try:
        model = sepset.load(path)
    except sepset.FormatError as error:
        return str(error)
    tables = [(f.scope, f.is_log, (f.log_values if f.is_log else f.values).tolist()) for f in model.factors]
    return repr(dict(model.variables)), tables


@pytest.mark.parametrize("layout", [{}, {"indent": "\t"}, {"separators": (",", ":")}])
def test_ordinary_files_make_no_factor_objects(write, monkeypatch, layout):
    monkeypatch.delattr(json_format, "Factor")
    labels, tables = outcome(write("m.json", json.dumps(DOCUMENT, **layout)))
    assert labels == "{'stable': (0, 1), 'b': (0.0, 1.0), 'c': (False, True), 'd': (0, 1, 2), 'e': (0,)}"
    assert tables == [
        (("stable", "d"), False, [[1, 0.25, 3e-7], [0, 12, 1e30]]),
        ((), False, 2.5),
        (("c", "e", "b"), True, [[[-np.inf, -1.5]], [[2, 0]]]),
        (("d",), False, [0.1, 0.2, 0.7]),
    ]


def test_a_variable_may_be_called_table(write):
    text = json.dumps(DOCUMENT).replace("stable", "table")
    assert sepset.load(write("m.json", text)).factors[0][1, 1] == 12


def test_slips_give_what_reading_factor_by_factor_gives(write, monkeypatch):
    chance, clean = random.Random(0), json.dumps(DOCUMENT, indent=0)
    slips = [*'[],;-e. 0"}', "null", "true", "NaN", "9" * 400, '"d",', "", "", ""]
    for _ in range(600):
        text, at = list(clean.replace("\n", "", chance.randrange(80))), chance.randrange(60, len(clean) - 80)
        if chance.random() < 0.3:
            text[at], text[at + 1] = text[at + 1], text[at]
        else:
            text[at : at + chance.randrange(2)] = chance.choice(slips)
        path = write("m.json", "".join(text))
        with monkeypatch.context() as patch:
            patch.setattr(json_format, "_read_at_once", lambda *_: None)
            expected = outcome(path)
        assert outcome(path) == expected
