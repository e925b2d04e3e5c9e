"""Files that a release saved still open, and their models can do all that new ones can."""

import io
import pickle
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import sepset

RELEASED = Path(__file__).with_name("released")


def unpickled(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


def test_a_pickled_model_answers_and_can_be_edited():
    model = unpickled("plain")
    assert sepset.infer(model, {"smoker": "yes"})["cancer"]["yes"] == pytest.approx(0.1)
    assert (model.parents("cancer"), model.title, dict(model.titles)) == (("smoker",), "", {})
    assert sepset.infer(model.do({"smoker": "no"}))["cancer"]["yes"] == pytest.approx(0.01)


def test_a_pickled_fit_keeps_its_report():
    model = unpickled("fitted")
    assert model.table("side").to_dict() == pytest.approx({"heads": 0.75, "tails": 0.25})
    assert (model.fit_report.method, model.fit_report.rows) == ("counting", 4)


def test_a_pickled_merged_model_keeps_its_super_nodes():
    model = unpickled("merged")
    posterior = sepset.infer(model, model.super_nodes.merge_evidence({"smoker": "yes"}))
    assert model.super_nodes.split_marginals(posterior.marginals())["cancer"]["yes"] == pytest.approx(0.1)


def test_json_that_uses_nothing_new_is_written_as_it_was(tmp_path):
    sepset.save(sepset.load(RELEASED / "plain.json"), tmp_path / "m.json")
    assert (tmp_path / "m.json").read_text() == (RELEASED / "plain.json").read_text()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_pickled_objects_of_0_2_0_answer():
    saved = unpickled("objects-0.2.0")
    assert saved["tree"].score(pd.DataFrame({"smoker": ["no"]}), ["cancer"])["P(cancer=yes)"][
        0
    ] == pytest.approx(0.01)
    assert saved["posterior"]["cancer"]["yes"] == pytest.approx(0.1)
    assert saved["filter"].update({"umbrella": "NO"})["rain"]["yes"] == pytest.approx(0.191, abs=1e-3)
    assert saved["track"].filtered("rain")[1, 0] == pytest.approx(0.883, abs=1e-3)
    fruit = pd.DataFrame({"colour": ["red", None], "grams": [None, 9.0]})
    assert saved["classifier"].predict(fruit).tolist() == ["apple", "plum"]
    assert clone(saved["classifier"]).get_params()["missing"] is None


def test_a_pickled_decision_network_keeps_what_its_file_left_undefined():
    saved = unpickled("undefined-0.2.0")
    assert saved["network"].solve().expected_utility == saved["strategy"].options("D")["stay"] == 2
    assert saved["strategy"].policy["D"][()] == "stay"
    for setting, table in (({"A": "b"}, "'B'"), ({"C": "f"}, "'U'")):
        with pytest.raises(sepset.ModelError, match=f"{table} has no numbers"):
            saved["network"].do(setting)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_trees_and_posteriors_of_0_2_0_open_whatever_they_had_worked_out():
    saved = unpickled("used-0.2.0")
    assert saved["tree"].infer({"smoker": "yes"})["cancer"]["yes"] == pytest.approx(0.1)
    assert saved["tree"].evaluate(saved["tree"].model.log_entries)[0] == pytest.approx(0)
    assert saved["posterior"].likelihoods == {"bronchitis": [1, 2]}
    assert saved["posterior"]["cancer"]["yes"] == pytest.approx(0.01)
    assert saved["gated"]["g"][1] == 1
    assert saved["results"][6][0].values.sum() == pytest.approx(1)  # Factor marginals.
    assert saved["results"][0].assignment == saved["posterior"].decode().assignment
    for name in ("tree", "posterior"):
        again = pickle.dumps(saved[name])
        assert b"sepset.engine" not in again
        assert b"planner" not in again


def modules_named(subject):
    """The sepset modules that a pickle of `subject` imports from, and the names that it takes."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(subject))).load()
    return {(module, name) for module, name in names if module.startswith("sepset.")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("is_pickled_again", [False, True])
def test_objects_that_were_used_before_0_2_0_pickled_them_answer(is_pickled_again):
    saved = unpickled("used-0.2.0")
    kinds = ["dynamic", "track", "filter", "step", "network", "strategy", "learned", "classifier"]
    if is_pickled_again:
        saved = pickle.loads(pickle.dumps({kind: saved[kind] for kind in kinds}))
    for kind in kinds[:-1]:
        for module, name in modules_named(saved[kind]):
            assert module.startswith("sepset.model.") or name in sepset.__all__, (kind, module, name)
    # The textbook's answers for the umbrella world and the oil wildcatter.
    rain = pytest.approx(0.883, abs=1e-3)
    assert saved["dynamic"].infer({"umbrella": ["yes", "yes"]}).smoothed("rain")[0, 0] == rain
    assert saved["track"].smoothed("rain")[0, 0] == rain
    assert saved["filter"].update({"umbrella": "yes"}).update({"umbrella": "yes"})["rain"]["yes"] == rain
    assert saved["step"].update({"umbrella": "yes"})["rain"]["yes"] == rain
    assert saved["network"].solve().expected_utility == pytest.approx(22.5)
    assert saved["strategy"].options("test") == pytest.approx({"yes": 22.5, "no": 20})
    assert saved["strategy"].policy["drill"]["yes", "diffuse"] == "no"
    assert saved["learned"].fit_report.rows == 20
    fruit = pd.DataFrame({"colour": ["red", "blue"], "grams": [150.0, 9.0]})
    assert saved["classifier"].predict(fruit).tolist() == ["apple", "plum"]
