"""Each kind of model, in each function, format and command, gives the right answer or says what to do."""

import json
import pickle
import re
import warnings
from pathlib import Path

import pandas as pd
import pytest

import sepset
from sepset import Factor, Lag, Model, Utility
from sepset.cli.app import Application
from sepset.views.pictures import KINDS

# In every kind, b is a noisy copy of a, and so P(a = yes | b = yes) is the same.
LABELS = {"a": ["yes", "no"], "b": ["yes", "no"]}
TABLES = [Factor(["a"], [0.3, 0.7]), Factor(["a", "b"], [[0.82, 0.18], [0.1, 0.9]])]
EXPECTED = pytest.approx(0.3 * 0.82 / (0.3 * 0.82 + 0.7 * 0.1))
MODELS = {
    "bayesian": Model.bayesian(LABELS, TABLES),
    "markov": Model(LABELS, TABLES),
    "gates": Model.bayesian(LABELS, [TABLES[0], Factor.noisy_or("b", {"a": 0.8}, leak=0.1, on="yes")]),
    "intervals": Model.bayesian(LABELS | {"b": sepset.Intervals([0, 1, 5], labels=LABELS["b"])}, TABLES),
    "dynamic": sepset.DynamicModel(LABELS, [*TABLES, Factor([Lag("a"), "a"], [[0.7, 0.3], [0.3, 0.7]])]),
    "decision": sepset.DecisionNetwork(
        LABELS | {"d": ["go", "stay"]}, TABLES, {"d": ["b"]}, [Utility(["a", "d"], [[5, 0], [-3, 0]])]
    ),
}
CASES = pd.DataFrame({"b": ["yes", "no", None]})
NOT_PLAIN = {"dynamic": "unroll", "decision": r"solve\(\).model"}


def answer(model):
    if isinstance(model, sepset.DynamicModel):
        return model.infer({"b": ["yes"]}).smoothed("a")[0, 0]
    model = model.solve().model if isinstance(model, sepset.DecisionNetwork) else model
    (a, a_labels), (b, b_labels), *_ = model.variables.items()
    return sepset.infer(model, {b: b_labels[0]})[a][a_labels[0]]


def as_picture(kind):
    return lambda model: sepset.draw(model, kind).dot.count("label"), None


# Each has a result, or None for any that is true, and the kinds that it refuses with words of the advice.
FUNCTIONS = {
    "infer": (lambda model: sepset.infer(model, {"b": "yes"})["a"]["yes"], EXPECTED, NOT_PLAIN),
    "tree": (lambda model: sepset.JunctionTree(model).infer({"b": "yes"})["a"]["yes"], EXPECTED, NOT_PLAIN),
    "eliminate": (lambda model: sepset.eliminate(model).log_z, pytest.approx(0), NOT_PLAIN),
    "explain": (lambda model: sepset.explain(model).text(), None, NOT_PLAIN),
    "treewidth": (lambda model: sepset.treewidth(model).upper, 1, NOT_PLAIN),
    "width": (lambda model: sepset.width(model, ["a", "b"]), 1, NOT_PLAIN),
    "order": (lambda model: set(sepset.elimination_order(model)), {"a", "b"}, NOT_PLAIN),
    "estimate": (lambda model: sepset.estimate(model).is_feasible, True, NOT_PLAIN),
    "compare": (lambda model: sepset.compare_orders(model)[0].cost.is_feasible, True, NOT_PLAIN),
    "groups": (sepset.propose_groups, {}, NOT_PLAIN),
    "fit": (lambda model: sepset.fit(model, CASES, starts=1).fit_report.rows, 2, {"decision": "Bayesian"}),
    "networkx": (lambda model: len(sepset.to_networkx(model).edges), 1, NOT_PLAIN),
    "pyagrum": (
        lambda model: answer(sepset.from_pyagrum(sepset.to_pyagrum(model))),
        EXPECTED,
        {"dynamic": "unroll"},
    ),
    "pickle": (lambda model: answer(pickle.loads(pickle.dumps(model))), EXPECTED, {}),
    "notebook": (lambda model: "<img" in model._repr_html_(), None, {}),
    "draw": (*as_picture(None), {}),
    **{f"draw {kind}": (*as_picture(kind), NOT_PLAIN) for kind in KINDS},
    "draw directed": (*as_picture("directed"), {"markov": "undirected"}),
}
NO_TIME = {"dynamic": "unroll"}
FORMATS = {
    ".json": {},
    ".bif": NO_TIME | {"markov": ".json", "decision": ".xdsl"},
    **dict.fromkeys([".xml", ".net", ".xdsl", ".dne"], NO_TIME | {"markov": ".json"}),
    **dict.fromkeys([".uai", ".fg"], NO_TIME | {"decision": ".xdsl"}),
}
# Each has words of its output, and the kinds that it refuses.
COMMANDS = {
    "marginals -e b=yes": ("0.7784", NO_TIME),
    "joint -t a -e b=yes": ("0.7784", NO_TIME),
    "probability --event a=yes -e b=yes": ("0.7784", NO_TIME),
    "z -e b=yes": ("0.316", NO_TIME),
    "decode -e b=yes": ("-1.4024", NO_TIME),
    "top -e b=yes": ("0.7784", NO_TIME),
    "max-marginals": ("-0.4620", NO_TIME),
    "marginal-map -t a -e b=yes": ("0.7784", NO_TIME),
    "information -t a": ("0.2548", NO_TIME),
    "impacts -t a -e b=yes": ("+2.1041", NO_TIME),
    "sensitivity -t a=yes -e b=yes": ("0.7784", NO_TIME),
    "decide": ("1.02", {kind: "nothing to decide" for kind in MODELS if kind != "decision"}),
    "track cases.csv --filter": ("0.7784", {kind: "sepset score" for kind in MODELS if kind != "dynamic"}),
    "importance -t b --on yes": ("a", NO_TIME | {"markov": "Bayesian"}),
    "cut-sets -t a --on yes": ("a", NO_TIME | {"markov": "Bayesian"}),
    "tornado -t a=yes -e b=yes": ("0.7784", NO_TIME),
    "compare model.json": ("No row differs", {}),
    "plan": ("width", NO_TIME),
    "treewidth": ("1", NO_TIME),
    "explain": ("τ", NO_TIME),
    "draw": ("graph", {}),
    "draw --kind posterior -e b=yes": ("0.778", NO_TIME),
    "score cases.csv -t a": ("0.7784", NO_TIME),
    "impute cases.csv": ("no", NO_TIME),
    "fit cases.csv -o out.json --starts 1": ("2 rows", {"decision": "Bayesian network"}),
    "sample -n 1": ("a,b", NO_TIME),
    "convert out.json": ("", {}),
    "convert out.json --do a=no": ("", NO_TIME | {"markov": "only a Bayesian"}),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    function, expected, refused = FUNCTIONS[name]
    for kind, model in MODELS.items():
        if kind in refused:
            with pytest.raises(sepset.ModelError, match=refused[kind]):
                function(model)
        else:
            assert function(model) if expected is None else function(model) == expected, kind


@pytest.mark.parametrize("suffix", FORMATS)
def test_formats(suffix, tmp_path):
    for kind, model in MODELS.items():
        path = tmp_path / f"{kind}{suffix}"
        if advice := FORMATS[suffix].get(kind):
            with pytest.raises(sepset.FormatError, match=advice):
                sepset.save(model, path)
            assert not path.exists()
            continue
        with warnings.catch_warnings(record=True, action="always") as losses:
            sepset.save(model, path)
        again = sepset.load(path)
        assert (type(again), answer(again)) == (type(model), EXPECTED)
        is_told = any(re.search("names|labels|bounds", str(loss.message)) for loss in losses)
        assert is_told or repr(dict(again.variables)) == repr(dict(model.variables))


@pytest.mark.parametrize("line", COMMANDS)
def test_commands(line, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases.csv").write_text("id,b\n1,yes\n2,no\n3,\n")
    (name, *arguments), (words, refused) = line.split(), COMMANDS[line]
    for kind, model in MODELS.items():
        sepset.save(model, "model.json")
        status, out, err = command(name, "model.json", *arguments)
        assert status == 2 * (kind in refused), (kind, err)
        assert refused[kind] in err if status else words in out, (kind, out, err)


def test_every_command_that_takes_a_model_is_tried():
    names = set(Application().list_commands(None))
    assert names - {line.split()[0] for line in COMMANDS} == {"compile", "denoise", "learn", "serve"}


def test_a_dynamic_model_is_drawn_with_the_arcs_of_its_later_steps():
    dot = sepset.draw(MODELS["dynamic"]).dot
    assert ("v2 -> v0" in dot, "v0 -> v1" in dot, dot.count("->")) == (True, True, 2)


@pytest.mark.parametrize("kind", MODELS)
def test_json_keeps_titles_and_positions(kind, tmp_path):
    sepset.save(MODELS[kind], path := tmp_path / "m.json")
    notes = {"title": "T", "titles": {"a": "Cause"}, "positions": {"b": [3, 4]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | notes))
    sepset.save(sepset.load(path), path)
    assert notes.items() <= json.loads(path.read_text()).items()
