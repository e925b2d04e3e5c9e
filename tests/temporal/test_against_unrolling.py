"""Every answer about a random dynamic model is that of its unrolled network."""

import os
import pickle

import numpy as np
import pytest
from dynamic_models import node, random_evidence, random_model, unrolled
from numpy.testing import assert_allclose

from sepset import DynamicModel, Factor, Lag
from sepset.cases.matching import TableOptions
from sepset.inference.settings import check_settings
from sepset.temporal import passes
from sepset.temporal.dynamic_model import programs_of
from sepset.temporal.sequence_reading import read_sequences
from sepset.temporal.steps import Goal

SEEDS = range(int(os.environ.get("SEPSET_EXAMPLES", 200)) // 5)


def example(seed):
    """One in four has tables that need vectors, and one in four needs logs."""
    random, spread = np.random.default_rng(seed), 900 * (seed % 4 == 3)
    model = random_model(random, 7 if seed % 4 == 2 else 3, spread)
    steps = int(random.integers(1, 8))
    return random, model, steps, *random_evidence(random, model, steps, spread)


@pytest.fixture(autouse=True)
def short_spans(request, monkeypatch):
    if request.node.callspec.params["seed"] % 3 == 0:
        monkeypatch.setattr(passes, "_LARGEST_SPAN", 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_smoothing_and_the_best_path(seed):
    _, model, steps, observations, logs = example(seed)
    track, (network, posterior) = (
        model.infer(observations, log_likelihoods=logs),
        unrolled(model, observations, logs, steps),
    )
    assert track.log_evidence == pytest.approx(posterior.log_z, abs=1e-9)
    marginals = posterior.marginals()
    for name in model.variables:
        expected = [marginals[node(model, name, step)].values for step in range(steps)]
        assert_allclose(track.smoothed(name), expected, atol=1e-10)
    path = track.decode()
    assignment = {
        node(model, name, step): path[name][step] for name in model.variables for step in range(steps)
    }
    assert path.log_score == pytest.approx(posterior.decode().log_score, abs=1e-9)
    assert network.log_score(assignment) == pytest.approx(path.log_score, abs=1e-9)
    assert path.states.shape == (steps, len(model.variables) - len(model.static))
    for name, labels in observations.items():
        assert all(label in (None, found) for label, found in zip(labels, path[name], strict=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_filtering_online_and_forecasts(seed):
    random, model, steps, observations, logs = example(seed)
    name = str(random.choice(list(model.variables)))
    track, live = model.infer(observations, log_likelihoods=logs), model.filter()
    filtered = track.filtered(name)
    for step in range(steps):
        seen, weights = ({own: rows[step] for own, rows in part.items()} for part in (observations, logs))
        live = live.update(seen, log_likelihoods=weights)
        _, posterior = unrolled(model, observations, logs, step + 1)
        expected = posterior[node(model, name, step)].values
        assert_allclose([filtered[step], live[name].values], [expected, expected], atol=1e-10)
        assert live.log_evidence == pytest.approx(posterior.log_z, abs=1e-9)
    assert_allclose(track.filter()[name].values, filtered[-1], atol=1e-10)
    later = unrolled(model, observations, logs, steps, steps + 3)[1].marginals()
    expected = [later[node(model, name, steps + ahead)].values for ahead in range(3)]
    assert_allclose(track.forecast(name, 3), expected, atol=1e-10)
    assert_allclose(pickle.loads(pickle.dumps(live)).forecast(name, 3), expected, atol=1e-10)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_interleaved_sequences_are_each_answered_as_if_alone(seed):
    random, model, *_ = example(seed + seed // 2 % 2)
    ids, name = random.choice(list("pqr"), 12), str(random.choice(list(model.variables)))
    table, alone = {own: np.full(12, None) for own in model.variables}, {}
    for own in dict.fromkeys(ids.tolist()):
        observations, _ = random_evidence(random, model, int((ids == own).sum()))
        alone[own] = model.infer(observations)
        for variable, labels in observations.items():
            table[variable][ids == own] = labels
    track = model.infer(table, sequence=ids)
    smoothed, filtered = track.smoothed(name), track.filtered(name)
    for own, single in alone.items():
        assert_allclose(smoothed[ids == own], single.smoothed(name), atol=1e-10)
        assert_allclose(filtered[ids == own], single.filtered(name), atol=1e-10)
    assert track.sequence_log_evidence == pytest.approx(
        {own: each.log_evidence for own, each in alone.items()}
    )
    assert track.decode().log_score == pytest.approx(sum(each.decode().log_score for each in alone.values()))
    assert_allclose(track.forecast(name, 2), [each.forecast(name, 2) for each in alone.values()], atol=1e-10)


@pytest.mark.parametrize("seed", range(7))
def test_a_plain_hidden_markov_model_of_any_size(seed):
    """Its least entries are so small that messages are scaled every few steps."""
    random, states, steps = np.random.default_rng(seed), (2, 3, 4, 5, 7, 16, 17)[seed], 12
    moves, emissions = random.random((states, states)) + 0.1, random.random((states, 3)) + 0.1
    emissions[0, 0] = 1e-70
    tables = [Factor(["x"], moves[0]), Factor([Lag("x"), "x"], moves), Factor(["x", "y"], emissions)]
    model = DynamicModel({"x": states, "y": 3}, tables, normalize=True)
    seen = {"y": random.integers(0, 3, steps).tolist()}
    track, posterior = model.infer(seen), unrolled(model, seen, {}, steps)[1]
    smoothed = [posterior["x", step].values for step in range(steps)]
    assert_allclose(track.smoothed("x"), smoothed, atol=1e-10)
    assert_allclose(track.filtered("x")[-1], smoothed[-1], atol=1e-10)
    path, best = track.decode(), posterior.decode()
    assignment = {(name, step): path[name][step] for name in "xy" for step in range(steps)}
    assert [path.log_score, posterior.model.log_score(assignment)] == pytest.approx([best.log_score] * 2)
    pairs = sum(posterior.joint([("x", step), ("x", step + 1)]).values for step in range(steps - 1))
    template = programs_of(model).template
    sequences = read_sequences(template, seen, TableOptions())
    query = programs_of(model).query(sequences, Goal.COUNT)
    counts = programs_of(model).run(query, sequences, check_settings(template.variables, None)).counts
    assert_allclose(counts[states:][: states**2], pairs.ravel(), atol=1e-10)
    by_symbol = np.transpose(smoothed) @ np.eye(3)[seen["y"]]
    assert_allclose(counts[states + states**2 :], by_symbol.ravel(), atol=1e-10)
