"""Probabilities, importance measures and cut sets, by elimination and by diagram, against enumeration."""

import csv
import gzip
import json
import math
import shutil
import subprocess
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from oracle import COMPILED_ONLY
from public_data import files

import sepset
from sepset import Factor, Model
from sepset.inference import logic

FORMULAS = {
    "and": all,
    "or": any,
    "nand": lambda values: not all(values),
    "nor": lambda values: not any(values),
    "xor": lambda values: sum(values) % 2 == 1,
    "atleast": lambda values: sum(values) >= 2,
    "not": lambda values: not values[0],
}


@pytest.fixture(params=["elimination", "diagram"])
def route(request, monkeypatch):
    if request.param == "diagram":
        monkeypatch.setattr(logic, "arithmetic_seconds", lambda work: 1e6)
        monkeypatch.setattr(logic, "ROOMS", (8, 64, 4096))


class RandomTree:
    """A model read from a random file, and the weight and gates of every set of failures."""

    def __init__(self, seed, folder):
        self.random = random = np.random.default_rng(seed)
        self.kinds = list(FORMULAS) if seed % 2 else ["and", "or", "atleast"]
        self.events = {f"e{at}": float(random.choice([0.01, 0.01, 0.5, random.random()])) for at in range(7)}
        self.names, gates, text = list(self.events), {}, ""
        for at in range(8):
            xml, gates[f"g{at}"] = self.formula(2)
            text += f'<define-gate name="g{at}">{xml}</define-gate>'
            self.names.append(f"g{at}")
        for name, chance in self.events.items():
            text += f'<define-basic-event name="{name}"><float value="{chance}"/></define-basic-event>'
        path = folder / "tree.xml"
        path.write_text(f'<opsa-mef><define-fault-tree name="t">{text}</define-fault-tree></opsa-mef>')
        self.model, self.worlds = sepset.load(path), []
        for states in product([False, True], repeat=7):
            world = dict(zip(self.events, states, strict=True))
            weight = math.prod(p if world[name] else 1 - p for name, p in self.events.items())
            for name, function in gates.items():
                world[name] = function(world)
            self.worlds.append((world, weight))

    def formula(self, depth):
        if depth == 0 or (depth == 1 and self.random.random() < 0.8):
            name = self.random.choice(self.names)
            return f'<event name="{name}"/>', lambda world: world[name]
        kind = self.random.choice(self.kinds)
        parts = [self.formula(depth - 1) for _ in range(1 if kind == "not" else self.random.integers(2, 6))]
        start = 'atleast min="2"' if kind == "atleast" else kind
        xml = f"<{start}>{''.join(text for text, _ in parts)}</{kind}>"
        return xml, lambda world: FORMULAS[kind]([function(world) for _, function in parts])

    def evidence(self):
        world, _ = self.worlds[self.random.integers(len(self.worlds))]
        return {
            name: world[name] for name in self.random.choice(self.names, self.random.integers(3)).tolist()
        }

    def where(self, findings):
        return [pair for pair in self.worlds if all(pair[0][name] == label for name, label in findings)]


@pytest.mark.parametrize("seed", range(40))
def test_probabilities_and_importance(seed, route, tmp_path):
    tree = RandomTree(seed, tmp_path)
    evidence, likelihoods = tree.evidence(), {"e0": [0.3, 2]} if seed % 3 == 0 else {}
    likelihoods = {"e0": [1, 0]} if seed % 6 == 0 and not evidence else likelihoods

    def weight(*findings):
        worlds = tree.where([*evidence.items(), *findings])
        return np.float64(sum(p * likelihoods.get("e0", [1, 1])[world["e0"]] for world, p in worlds))

    assert sepset.infer(tree.model, evidence, likelihoods).log_z == pytest.approx(math.log(weight()))
    posterior, top = sepset.infer(tree.model, evidence, likelihoods), weight(("g7", True)) / weight()
    assert posterior["g7"][True] == pytest.approx(top)
    for name in tree.names:
        assert posterior.marginals()[name][True] == pytest.approx(weight((name, True)) / weight())
    found = posterior.importance("g7")
    below = {name for name in tree.events if not tree.model.independent(name, "g7")}
    assert {each.event for each in found} == below - {*evidence}
    for each in found:
        with np.errstate(all="ignore"):
            low, high = (
                weight((each.event, s), ("g7", True)) / weight((each.event, s)) for s in (False, True)
            )
            chance = weight((each.event, True)) / weight()
            diagnosis = weight((each.event, True), ("g7", True)) / weight(("g7", True))
            expected = chance, high - low, (high - low) * chance / top, diagnosis, high / top, top / low
        assert each[1:] == pytest.approx(expected, rel=1e-9, abs=1e-11, nan_ok=True)


@pytest.mark.parametrize("seed", range(60))
def test_cut_sets(seed, tmp_path):
    tree = RandomTree(seed, tmp_path)
    evidence = tree.evidence()
    worlds = tree.where([*evidence.items(), ("g7", True)])
    sets = {frozenset(name for name in tree.events if world[name]) - {*evidence} for world, _ in worlds}
    minimal = {each for each in sets if not any(other < each for other in sets)}
    found = sepset.infer(tree.model, evidence).cut_sets("g7", 1000)
    assert (len(found), {frozenset(each.events) for each in found}) == (len(minimal), minimal)
    chances = [math.prod(tree.events[name] for name in each.events) for each in found]
    assert [each.probability for each in found] == pytest.approx(sorted(chances, reverse=True))
    best = sepset.infer(tree.model, evidence).cut_sets("g7", 2)
    assert [each.probability for each in best] == pytest.approx(chances[:2])


def small_tree(labels=(False, True), on=None, **chances):
    factors = [Factor([name], [1 - p, p]) for name, p in chances.items()]
    factors += [Factor.all_of("both", ["a", "b"], on), Factor.any_of("top", ["both", "c"], on)]
    return Model.bayesian({factor.scope[-1]: labels for factor in factors}, factors)


def test_events_that_are_certain_or_nearly_so(route):
    def sets(**chances):
        return [each.events for each in sepset.infer(small_tree(**chances)).cut_sets("top")]

    assert sets(a=1, b=0.1, c=0) == [("b",)]
    assert sets(a=0.5, b=0.1, c=1) == [()]
    assert sets(a=0, b=0.1, c=0) == []
    assert sets(a=1 - 1e-16, b=1e-30, c=1e-20) == [("c",), ("a", "b")]
    found = {each.event: each for each in sepset.infer(small_tree(a=0.5, b=1e-20, c=0)).importance("top")}
    assert (found["c"].birnbaum, found["c"].raw, found["a"].rrw) == pytest.approx((1, 2e20, math.inf))


def test_redundant_trains_take_no_search():
    factors = [Factor([at], [0.9, 0.1]) for at in range(120)]
    factors += [Factor.all_of(f"t{at}", range(4 * at, 4 * at + 4)) for at in range(30)]
    factors.append(Factor.any_of("top", [f"t{at}" for at in range(30)]))
    model = Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)
    found = sepset.infer(model).cut_sets("top", 10**30)
    assert [each.events for each in found] == [tuple(range(at, at + 4)) for at in range(0, 120, 4)]


def test_other_labels_need_on():
    posterior = sepset.infer(small_tree(["down", "up"], "down", a=0.9, b=0.8, c=0.99))
    with pytest.raises(sepset.ModelError, match="say with on= which label"):
        posterior.cut_sets("top")
    with pytest.raises(sepset.UnknownNameError, match="no variable 'z'"):
        posterior.cut_sets("top", on={"z": "down"})
    assert posterior.cut_sets("top", on="down")[0] == (("a", "b"), pytest.approx(0.02))
    assert posterior.importance("top", on="down").to_frame()["birnbaum"][0] == pytest.approx(0.2 * 0.99)


def test_what_is_no_fault_tree_is_refused():
    model = small_tree(a=0.1, b=0.1, c=0.1)
    with pytest.raises(sepset.ModelError, match="unlike 'both'"):
        sepset.infer(model.replace([Factor.noisy_or("both", {"a": 0.5})])).cut_sets("top")
    with pytest.raises(sepset.ModelError, match="must be a Bayesian network"):
        sepset.infer(Model(model.variables, model.factors)).importance("top")
    for question in ("importance", "cut_sets"):
        with pytest.raises(sepset.ImpossibleEvidenceError):
            getattr(sepset.infer(model, {"c": True, "top": False}), question)("top")


def test_gates_over_the_same_inputs_stay_narrow():
    random = np.random.default_rng(0)
    factors = [Factor([at], [0.99, 0.01]) for at in range(400)]
    factors += [Factor.any_of(400 + at, random.choice(400, 200, replace=False)) for at in range(12)]
    assert sepset.estimate(Model.bayesian(dict.fromkeys(range(412), 2), factors)).width < 16


def test_the_commands(command):
    plant = "examples/plant.xml", "--mission-time", 1000
    found = json.loads(command("cut-sets", *plant, "--json", "-e", "pump_a=True")[1])["cut_sets"]
    assert found[0] == {"events": ["pump_c"], "probability": pytest.approx(0.04)}
    assert "first 2 of 6" in command("importance", *plant, "-k", 2)[1]
    assert (
        json.loads(command("importance", *plant, "-t", "no_power", "--json")[1])["events"][0]["rrw"] is None
    )
    assert "--mission-time" in command("importance", plant[0])[2]
    assert "no variable has the label" in command("cut-sets", *plant, "--on", "down")[2]
    assert "--target" in command("importance", "examples/asia.bif")[2]
    assert "smoker" in command("importance", "examples/asia.bif", "-t", "xray", "--on", "yes")[1]


def public_tree(path):
    model = sepset.load(path)
    return model, next(name for name in model.variables if not model.children(name))


@COMPILED_ONLY
@pytest.mark.slow
@pytest.mark.parametrize("reference", files("fault-trees/REFERENCE.tsv"))
def test_the_aralia_trees(reference):
    for row in csv.DictReader(reference.read_text().splitlines(), delimiter="\t"):
        if row["scram_s"] == "-":  # These take seconds.
            continue
        model, top = public_tree(reference.with_name(f"{row['tree']}.xml.gz"))
        assert sepset.infer(model)[top][True] == pytest.approx(float(row["probability"]), rel=1e-5)
        if row["tree"] in ("chinese", "baobab1", "das9601"):
            assert len(sepset.infer(model).cut_sets(top, None)) == int(row["minimal_cut_sets"])
        if row["tree"] == "cea9601":
            assert sepset.estimate(model).log2_operations < 26


@COMPILED_ONLY
@pytest.mark.skipif(not shutil.which("scram"), reason="SCRAM is not installed")
@pytest.mark.parametrize(
    "packed", files("fault-trees/[bc][ah]*.xml.gz") + files("fault-trees/isp9605.xml.gz")
)
def test_importance_matches_scram(packed, tmp_path):
    model, top = public_tree(packed)
    (path := tmp_path / "tree.xml").write_bytes(gzip.decompress(packed.read_bytes()))
    report = subprocess.run(["scram", "--importance", "true", path], capture_output=True, check=True).stdout
    found = {each.event: each for each in sepset.infer(model).importance(top)}
    theirs = ElementTree.fromstring(report).findall(".//importance/basic-event")
    assert len(theirs) > 20
    for event in theirs:
        expected = [float(event.get(key)) for key in ("probability", "MIF", "CIF", "DIF", "RAW", "RRW")]
        expected[-1] = expected[-1] or math.inf
        assert found[event.get("name")][1:] == pytest.approx(expected, rel=1e-5, abs=1e-13)
