"""Gates are saved as gates where a format has them, and otherwise as tables, or not at all."""

import json

import pytest
from gated import networks
from numpy.testing import assert_allclose

import sepset
from sepset import Factor, FormatError, Model


def reloaded(model, path):
    sepset.save(model, path)
    return sepset.load(path)


def wide(gate, labels=("no", "yes")):
    priors = [Factor([name], [0.9, 0.1]) for name in gate.scope[:-1]]
    return Model.bayesian(dict.fromkeys(gate.scope, labels), [*priors, gate])


CAUSES = [f"c{at}" for at in range(100)]


@pytest.mark.parametrize("suffix", ["json", "xdsl", "bif", "net"])
@pytest.mark.parametrize("seed", range(12))
def test_tables_and_labels_survive(tmp_path, seed, suffix):
    gated, plain = networks(seed)
    found = reloaded(gated, tmp_path / f"model.{suffix}")
    assert dict(found.variables) == dict(plain.variables)
    for name in plain.variables:
        assert_allclose(found.table(name).values, plain.table(name).values, atol=1e-14)


@pytest.mark.parametrize("suffix", ["json", "xdsl"])
def test_large_gates_stay_gates(tmp_path, suffix):
    noisy = wide(Factor.noisy_or("e", dict.fromkeys(CAUSES, 0.3), 0.01, on="yes"))
    found = reloaded(noisy, tmp_path / f"model.{suffix}")
    assert found.variables["e"] == ("no", "yes")
    assert found.table("e").parameters.tolist() == [0.3] * 100 + [0.01]
    every = reloaded(wide(Factor.all_of("e", CAUSES, on="no")), tmp_path / f"model.{suffix}")
    assert sepset.infer(every)["e"]["no"] == pytest.approx(0.9**100)


def test_genie_gets_the_strongest_state_first(tmp_path):
    sepset.save(wide(Factor.noisy_or("e", {"a": 0.25}, 0.5, on="yes")), path := tmp_path / "model.xdsl")
    expected = """<noisymax id="e"> <state id="yes" /> <state id="no" /> <parents>a</parents>
        <strengths>1 0</strengths> <parameters>0.25 0.75 0.0 1.0 0.5 0.5</parameters>"""
    assert " ".join(expected.split()) in " ".join(path.read_text().split())


@pytest.mark.parametrize("suffix", ["xdsl", "bif", "net", "dne", "uai"])
@pytest.mark.filterwarnings("ignore:UAI has no names")
def test_a_large_gate_is_refused_by_name_where_it_cannot_be_held(tmp_path, suffix):
    with pytest.raises(FormatError, match=r"at_least gate of 'e' is too large.*json holds any model"):
        sepset.save(wide(Factor.at_least(3, "e", CAUSES, on="yes")), tmp_path / f"model.{suffix}")
    assert not list(tmp_path.iterdir())


def test_a_noisy_max_node_with_30_parents_loads(tmp_path):
    states, causes = '<state id="y"/><state id="n"/>', CAUSES[:30]
    nodes = [f'<cpt id="{name}">{states}<probabilities>0.1 0.9</probabilities></cpt>' for name in causes]
    gate = f"<parents>{' '.join(causes)}</parents><parameters>{'0.5 0.5 0 1 ' * 30} 0.01 0.99</parameters>"
    path = tmp_path / "model.xdsl"
    path.write_text(
        f'<smile><nodes>{"".join(nodes)}<noisymax id="e">{states}{gate}</noisymax></nodes></smile>'
    )
    assert sepset.infer(sepset.load(path))["e"]["y"] == pytest.approx(1 - 0.99 * 0.95**30)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"gate": "xor"}, '"gate" must be one of'),
        ({"gate": "at_least"}, "needs the keys 'gate', 'k', 'scope'"),
        ({"gate": "any_of", "leak": 0.1}, "unknown key 'leak'"),
        ({"gate": "any_of", "on": [1]}, "a label for each variable"),
        ({"gate": "noisy_or", "probabilities": [0.5, 0.5]}, "an item for each input"),
        ({"gate": "noisy_or", "probabilities": ["high"]}, "not a probability"),
    ],
)
def test_a_faulty_json_gate_is_refused(tmp_path, entry, cause):
    document = {"version": 2, "variables": {"a": 2, "e": 2}, "factors": [{"scope": ["a", "e"], **entry}]}
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(FormatError, match=cause):
        sepset.load(path)


def test_an_object_as_a_name_in_a_gate_is_refused(write):
    text = '{"version": 2, "variables": {"e": 2}, "factors": [{"scope": [{}, "e"], "gate": "any_of"}]}'
    with pytest.raises(sepset.FormatError, match="not hashable"):
        sepset.load(write("m.json", text))


@pytest.mark.parametrize("miss", [1e-17, 1e-12, 1e-300])
@pytest.mark.parametrize("is_leak", [False, True])
def test_a_tiny_chance_of_no_effect_survives(tmp_path, miss, is_leak):
    rows = [[miss, 1 - miss], [1, 0]]
    model = wide(Factor.noisy_max("e", {"a": {"yes": rows[is_leak]}}, rows[not is_leak]))
    found = reloaded(model, tmp_path / "model.xdsl")
    assert_allclose(found.table("e").values[1], [miss, 1 - miss], rtol=1e-12)
