"""Published numbers, long and extreme sequences, and the ways that observations are given."""

import math
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dynamic_models import chain, umbrella, unrolled
from numpy.testing import assert_allclose, assert_array_equal

import sepset
from sepset import DynamicModel, EvidenceError, Factor, ImpossibleEvidenceError, Lag, ModelError, TooWideError
from sepset.temporal.dynamic_model import programs_of

SIGHTINGS = ["yes", "yes", "no", "yes", "yes"]
STUCK = chain([0.5, 0.5], np.eye(2), [[0.9, 0.1, 0], [0.1, 0.8, 0.1]])
EXACT = chain([0.5, 0.5], np.eye(2), np.eye(2))


def test_the_umbrella_world_has_its_published_numbers():
    two = umbrella().infer({"umbrella": SIGHTINGS[:2]})
    assert two.filtered("rain")[:, 0].round(3).tolist() == [0.818, 0.883]
    assert two.smoothed("rain")[:, 0].round(3).tolist() == [0.883, 0.883]
    assert umbrella().filter().update({"umbrella": "yes"})["rain"]["yes"] == pytest.approx(9 / 11)
    path = umbrella().infer({"umbrella": SIGHTINGS}).decode()
    assert path["rain"] == path.to_frame()["rain"].tolist() == ["yes", "yes", "no", "yes", "yes"]
    assert path.states.tolist() == [[0, 0], [0, 0], [1, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize("last", [[2], [1] * 500])
def test_a_state_that_falls_beyond_the_range_of_a_double_catches_up(last):
    seen = [0] * 400 + last
    logs = np.log(0.5) + STUCK.factors[2].log_values[:, seen].sum(axis=1)
    track, live = STUCK.infer({"y": seen}), STUCK.filter()
    for label in seen:
        live = live.update({"y": label})
    assert [track.log_evidence, live.log_evidence] == pytest.approx([np.logaddexp(*logs)] * 2, rel=1e-13)
    expected = np.exp(logs - np.logaddexp(*logs))
    assert_allclose(track.smoothed("x"), [expected] * len(seen), rtol=1e-9)
    assert_allclose([track.filtered("x")[-1], live["x"].values], [expected] * 2, rtol=1e-9)
    assert set(track.decode()["x"]) == {1}


def test_a_state_that_is_ruled_out_but_fits_far_better_does_no_harm():
    model = chain([0, 1], np.eye(2), [[1, 0], [1e-5, 1 - 1e-5]])
    assert_array_equal(model.infer({"y": [0] * 500}).smoothed("x"), [[0, 1]] * 500)


def test_log_likelihoods_of_any_range_stand_for_continuous_emissions():
    readings = np.array([0.1, 99.0, 50.2, 101, -3])
    logs = {"rain": -((readings[:, None] - [0, 100]) ** 2) / 2}
    track, (_, posterior) = umbrella().infer(log_likelihoods=logs), unrolled(umbrella(), {}, logs, 5)
    assert track.log_evidence == pytest.approx(posterior.log_z)
    assert_allclose(track.smoothed("rain"), [posterior["rain", step].values for step in range(5)], atol=1e-12)
    by_label = {"rain": pd.DataFrame(logs["rain"][:, ::-1], columns=["no", "yes"])}
    assert_allclose(umbrella().infer(log_likelihoods=by_label).smoothed("rain"), track.smoothed("rain"))


def test_logs_too_large_to_add_to_are_refused():
    with pytest.raises(ModelError, match="doubles cannot tell them apart"):
        EXACT.infer({"y": [0, None]}, log_likelihoods={"x": [[0, 0], [-1e200, 0]]}).smoothed("x")


@pytest.mark.slow
@pytest.mark.skipif(os.environ["SEPSET_COMPILE"] == "never", reason="takes minutes uncompiled")
def test_ten_million_steps_neither_underflow_nor_drift():
    """With equal rows the steps are independent, so each answer is that of a single step."""
    model = chain([0.3, 0.7], [[0.3, 0.7]] * 2, [[0.9, 0.1], [0.2, 0.8]])
    seen, joint = np.arange(10**7) % 3 % 2, np.array([[0.27, 0.14], [0.03, 0.56]])
    track, counts = model.infer({"y": seen}), np.bincount(seen)
    assert abs(track.smoothed("x")[:, 0] - (joint[:, 0] / joint.sum(1))[seen]).max() < 1e-14
    assert track.log_evidence == pytest.approx(counts @ np.log(joint.sum(1)), rel=1e-14)
    path = track.decode()
    assert path.log_score == pytest.approx(counts @ np.log(joint.max(1)), rel=1e-14)
    assert (path.states[:, 0] == seen).all()


def factorial(chains, states, random):
    names = list("abcdefghijklmnopqrstuvwxyz"[:chains])
    factors = [Factor([name], random.dirichlet(np.ones(states))) for name in names]
    factors += [Factor([Lag(name), name], random.dirichlet(np.ones(states), states)) for name in names]
    factors += [Factor([*names[:3], "y_"], random.dirichlet(np.ones(4), (states,) * 3))]
    return DynamicModel({**dict.fromkeys(names, states), "y_": 4}, factors)


def test_checkpoints_keep_smoothing_within_the_budget():
    model = factorial(3, 6, np.random.default_rng(0))
    seen = {"y_": np.arange(1500) % 4}
    whole, shares = model.infer(seen), []
    tight = model.infer(seen, memory="400KB", progress=shares.append)
    expected = whole.smoothed("a")
    tight.smoothed("a")
    tracemalloc.start()
    found = tight.smoothed("a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - found.nbytes < 400_000 < 1500 * 216 * 8
    assert_allclose(found, expected, atol=1e-13)
    assert shares[-1] == 1
    assert_array_equal(model.infer(seen, memory="800KB").decode().states, whole.decode().states)
    with pytest.raises(TooWideError, match=r"[Rr]aise memory="):
        model.infer(seen, memory="50KB").smoothed("a")


def test_a_step_that_is_too_wide_or_too_slow_is_refused():
    model = factorial(20, 6, np.random.default_rng(0))
    track = model.infer({"y_": [0, 1, 2]})
    assert track.smoothed("a").shape == (3, 6)  # The other chains bear on nothing.
    with pytest.raises(TooWideError, match="One step of this model needs"):
        track.decode()
    with pytest.raises(TooWideError, match="work limit"):
        umbrella().infer({"umbrella": SIGHTINGS}, work_limit=1e-12).smoothed("rain")


def test_a_long_lag_of_an_observed_variable_costs_nothing():
    table = [[0.9, 0.1], [0.3, 0.7]]
    model = DynamicModel({"y": 2}, [Factor(["y"], [0.5, 0.5]), Factor([Lag("y", 50), "y"], table)])
    seen = np.random.default_rng(0).integers(2, size=80)
    track = model.infer({"y": seen})
    assert track.log_evidence == pytest.approx(50 * math.log(0.5) + np.log(table)[seen[:30], seen[50:]].sum())
    assert_allclose(track.forecast("y", 2), np.array(table)[seen[30:32]])


@pytest.mark.parametrize("memory", [None, 6000])
@pytest.mark.parametrize(
    "ask",
    [
        lambda track: track.smoothed("x"),
        lambda track: track.filtered("y"),
        lambda track: track.decode(),
        lambda track: track.forecast("x", 1),
    ],
)
def test_impossible_evidence_names_its_sequence_and_first_step(ask, memory):
    seen = {"id": ["p"] * 3 + ["q"] * 400, "y": [1] * 3 + [0] * 250 + [None] + [1] * 149}
    track = EXACT.infer(seen, sequence="id", memory=memory)
    with pytest.raises(ImpossibleEvidenceError, match="step 251 of sequence 'q'"):
        ask(track)
    assert track.sequence_log_evidence == {"p": math.log(0.5), "q": -math.inf}
    assert track.log_evidence == -math.inf


def test_a_filter_is_unchanged_by_updates_even_impossible_ones():
    live = EXACT.filter().update({"y": 0})
    with pytest.raises(ImpossibleEvidenceError, match="step 1 "):
        live.update({"y": 1})
    assert (live.steps, live.update({"y": 0}).steps, live["x"][0]) == (1, 2, 1)
    assert EXACT.filter()["x"][0] == 0.5


def test_a_filter_has_a_constant_size_and_can_be_shared_by_threads():
    def follow(label, live=umbrella().filter()):  # noqa: B008
        for _ in range(300):
            live = live.update({"umbrella": label})
        return live

    with ThreadPoolExecutor(4) as pool:
        ends = list(pool.map(follow, ["yes", "no"] * 2))
    assert [end.log_evidence for end in ends] == [follow(label).log_evidence for label in ("yes", "no")] * 2
    assert len(pickle.dumps(follow("yes", ends[0]))) == len(pickle.dumps(ends[0]))


def test_a_static_variable_is_observed_once_or_late():
    tables = [Factor(["kind"], [0.5, 0.5]), Factor(["kind", "toss"], [[0.5, 0.5], [0.9, 0.1]])]
    coin = DynamicModel({"kind": ["fair", "bent"], "toss": ["H", "T"]}, tables, static=["kind"])
    assert coin.infer({"toss": list("HH")}).filtered("kind")[:, 1] == pytest.approx([0.9 / 1.4, 0.81 / 1.06])
    known = coin.infer({"toss": list("HH"), "kind": "bent"}).log_evidence
    late = coin.filter().update({"toss": "H"}).update({"toss": "H", "kind": "bent"})
    assert [known, late.log_evidence] == pytest.approx([math.log(0.405)] * 2)
    told_late = coin.infer({"toss": list("HHT"), "kind": [None, "bent", None]})
    assert told_late.filtered("kind")[:, 1] == pytest.approx([0.9 / 1.4, 1, 1])
    assert told_late.smoothed("kind")[:, 1].tolist() == [1, 1, 1]
    for live in (late, coin.filter().update({"kind": "bent"})):
        with pytest.raises(ImpossibleEvidenceError):
            live.update({"kind": "fair"})
    with pytest.raises(EvidenceError, match="'kind' is static, but its label at step 0"):
        coin.infer({"kind": ["fair", "bent"]})
    assert list(coin.unroll(2).variables) == ["kind", ("toss", 0), ("toss", 1)]


GAPPY = ["yes", None, "no"]


@pytest.mark.parametrize(
    "given",
    [
        {"umbrella": ("yes", math.nan, "no")},
        {"umbrella": np.array(GAPPY)},
        {"umbrella": np.ma.masked_array(["yes", "yes", "no"], [0, 1, 0])},
        {"umbrella": pd.Series(GAPPY, index=[7, 3, 5], dtype="category")},
        {"umbrella": pl.Series(GAPPY)},
        {"umbrella": pa.array(GAPPY)},
        pd.DataFrame({"Umbrella": GAPPY, "day": [1, 2, 3]}),
        pl.DataFrame({"umbrella": GAPPY}),
        pa.table({"umbrella": GAPPY}),
    ],
    ids=lambda given: type(given).__name__,
)
def test_observations_may_be_in_any_container(given):
    _, posterior = unrolled(umbrella(), {"umbrella": GAPPY}, {}, 3)
    assert_allclose(
        umbrella().infer(given).smoothed("rain"), [posterior["rain", step].values for step in range(3)]
    )


def test_numbers_are_labels_or_fall_in_intervals_and_gates_are_tables():
    expected = STUCK.infer({"y": [0, None, 1]}).log_evidence
    assert STUCK.infer({"y": np.array([[0], [np.nan], [1]])}).log_evidence == expected
    binned = DynamicModel(
        {"x": 2, "y": sepset.Intervals([0, 10, 20, 30])}, [Factor(f.scope, f.values) for f in STUCK.factors]
    )
    for readings in ([3, None, 12.5], np.array([3, np.nan, 12.5])):
        assert binned.infer({"y": readings}).log_evidence == expected
    assert binned.filter().update({"y": 3}).update().update({"y": 12.5}).log_evidence == pytest.approx(
        expected
    )
    fault = DynamicModel({"f": 2}, [Factor(["f"], [1, 0]), Factor.noisy_or("f", {Lag("f"): 1.0}, leak=0.1)])
    assert fault.filter().forecast("f", 3)[:, 0] == pytest.approx([1, 0.9, 0.81])


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ({"y": [0, 7]}, {}, r"row 1 .*unknown label 7 for 'y'"),
        ({"y": np.array([0, -1])}, {}, "unknown label -1"),
        ({"y": 0}, {}, "needs a list"),
        ({"z": [0]}, {}, "no variable 'z'"),
        ({"y": [0], "x": [0, 1]}, {}, "numbers of steps differ"),
        ({"y": []}, {}, "no steps"),
        ({"y": [[0, 1], [1]]}, {}, "does not hold plain values"),
        ({"y": np.zeros((2, 3), int)}, {}, "shape"),
        ([0, 1], {}, "must be a frame, or a mapping"),
        ({"y": [0, 1]}, {"sequence": ["a", None]}, "row 1 .* which sequence"),
        ({"y": [0]}, {"ignore": ["y"]}, "are for a frame"),
        (pd.DataFrame({"y": [0]}), {"sequence": "id"}, "no column 'id'"),
        (None, {"log_likelihoods": {"x": [[0, math.nan]]}}, "has nan"),
        (None, {"log_likelihoods": {"x": [0, 1]}}, r"shape \(steps, 2\)"),
        (None, {"log_likelihoods": np.zeros((2, 2))}, "must be a mapping"),
    ],
)
def test_bad_observations_are_refused_with_their_cause(given, options, cause):
    with pytest.raises(EvidenceError, match=cause):
        STUCK.infer(given, **options)


def test_ids_are_one_sequence_only_if_they_are_the_same_text(caplog):
    track = STUCK.infer({"y": [0] * 4}, sequence=["caf\u00e9", " cafe\u0301", "b", "B"])
    assert list(track.sequence_log_evidence) == ["caf\u00e9", "b", "B"]
    assert "'b' and 'B' are two sequences" in caplog.text


START, STAY = Factor(["x"], [0.5, 0.5]), np.eye(2)


@pytest.mark.parametrize(
    ("factors", "static", "cause"),
    [
        ([Factor([Lag("x"), "x"], STAY)], [], "'x' needs a table with no Lag"),
        ([START, START], [], "factors 1 and 2 are both tables of 'x'"),
        ([START, Factor(["x", Lag("x")], STAY)], [], "a child has no Lag"),
        ([START, Factor([Lag("q"), "x"], STAY)], [], "no variable 'q'"),
        ([START, Factor([Lag("s"), "x"], STAY)], ["s"], "static and has no past"),
        ([Factor(["s", "x"], STAY)], ["x"], "its parents must be static too"),
        ([START, Factor([Lag("x"), "x"], 2 * STAY)], [], "sum to 2"),
        ([START, Factor([Lag("x"), "x"], np.eye(3))], [], "factor 2.*has shape"),
        ([Factor(["s", "x"], STAY), Factor([Lag("s"), "x", "s"], [STAY] * 2)], [], "cycle"),
    ],
)
def test_bad_models_are_refused_with_their_cause(factors, static, cause):
    with pytest.raises(ModelError, match=cause):
        DynamicModel({"s": 2, "x": 2}, [Factor(["s"], [0.5, 0.5]), *factors], static)


def test_simulation_follows_the_tables():
    moves = np.random.default_rng(0).dirichlet(np.ones(3), (3, 3)) * [1, 0, 1]
    moves /= moves.sum(-1, keepdims=True)
    tables = [Factor(["x"], [0, 0, 1]), Factor([Lag("x", 2), Lag("x"), "x"], moves)]
    states = DynamicModel({"x": 3}, tables).sample(70_000, seed=1).states[:, 0]
    counts = np.zeros((3, 3, 3))
    np.add.at(counts, (states[:-2], states[1:-1], states[2:]), 1)
    assert states[:2].tolist() == [2, 2]
    assert not counts[..., 1].any()
    totals = counts.sum(-1, keepdims=True)
    assert (abs(counts - totals * moves) <= 2 * np.sqrt(totals)).all()


@pytest.mark.slow
def test_a_small_model_runs_without_numba():
    script = """
import sys
from dynamic_models import umbrella
track = umbrella().infer({"umbrella": ["yes", None, "no"] * 10})
track.smoothed("rain"), track.decode(), track.forecast("rain", 3), umbrella().sample(5)
print("numba" in sys.modules)
"""
    environment = {name: value for name, value in os.environ.items() if name != "SEPSET_COMPILE"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[1], capture_output=True
    )
    assert done.stdout.strip() == b"False", done.stderr


@pytest.mark.parametrize("name", ["infer", "JunctionTree", "estimate", "explain", "to_networkx"])
def test_functions_of_ordinary_models_point_to_infer_and_unroll(name):
    with pytest.raises(sepset.ModelError, match=r"model\.infer\(.*model\.unroll\("):
        getattr(sepset, name)(umbrella())


def test_a_notebook_shows_a_dynamic_models_summary():
    assert "Dynamic Bayesian network: 2 variables" in umbrella()._repr_html_()


def test_log_likelihoods_do_not_hide_a_column_that_was_meant_as_evidence():
    frame, logs = pd.DataFrame({"umbrella": ["yes", "no"], "id": [1, 2]}), {"rain": np.zeros((2, 2))}
    misspelt = frame.rename(columns={"umbrella": "umbrela"})
    with pytest.raises(sepset.EvidenceError, match="umbrela"):
        umbrella().infer(misspelt, log_likelihoods=logs)
    with pytest.raises(sepset.EvidenceError, match="the index 'umbrella'"):
        umbrella().infer(frame.set_index("umbrella"), log_likelihoods=logs)
    with pytest.raises(sepset.EvidenceError, match="seen"):
        umbrella().infer(frame[["id"]], log_likelihoods=logs, columns={"seen": "umbrella"})
    assert umbrella().infer(frame[["id"]], log_likelihoods=logs, sequence="id").sequence_log_evidence == {
        1: 0,
        2: 0,
    }


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["a", pd.NA], "does not say which sequence"),
        (["a", pd.NaT], "does not say which sequence"),
        (np.array(["2020-01-01", "NaT"], "M8[ns]"), "does not say which sequence"),
        (["site", "id"], "takes one column"),
        (pd.DataFrame({"site": [1, 1], "id": [1, 1]}), "takes one column"),
    ],
)
def test_ids_that_are_missing_or_in_several_columns_are_refused(ids, cause):
    with pytest.raises(sepset.EvidenceError, match=cause):
        umbrella().infer(pd.DataFrame({"site": 1, "id": 1, "umbrella": ["yes", "no"]}), sequence=ids)


@pytest.mark.parametrize(
    "ids", [pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), np.array(["2020-01-01", "2020-01-02"], "M8[ns]")]
)
def test_pairs_and_dates_are_ids_as_they_are(ids):
    assert list(umbrella().infer({"umbrella": ["yes", "no"]}, sequence=ids).sequence_log_evidence) == list(
        ids
    )


def test_weights_are_plain_unless_they_are_passed_as_logs():
    weights, logs = {"rain": [[3.0, 1.0], [0.0, 2.0]]}, {"rain": np.log([[2.0, 1.0], [1.0, 1.0]])}
    assert_allclose(umbrella().infer(None, weights).filtered("rain"), [[0.75, 0.25], [0, 1]])
    both = umbrella().infer(None, weights, log_likelihoods=logs)
    assert_allclose(both.filtered("rain")[0], [6 / 7, 1 / 7])
    live = umbrella().filter().update(None, {"rain": [3, 1]}, log_likelihoods={"rain": logs["rain"][0]})
    assert_allclose(live["rain"].values, [6 / 7, 1 / 7])
    with pytest.raises(EvidenceError, match="not negative"):
        umbrella().infer(None, {"rain": [[-1.0, -2.0]]})


def test_sensors_that_come_and_go_share_their_plans():
    random, sensors = np.random.default_rng(0), list("abcde")
    tables = [Factor(["x", name], random.dirichlet([1, 1], 2)) for name in sensors]
    model = DynamicModel(dict.fromkeys(["x", *sensors], 2), [*STUCK.factors[:2], *tables])
    seen = {name: random.choice([0, 1, None], 40).tolist() for name in sensors}
    live = model.filter()
    for step in range(40):
        live = live.update({name: labels[step] for name, labels in seen.items()})
    assert programs_of(model).forward_step.cache_info().misses <= 1 + len(sensors)
    for name in model.variables:
        assert_allclose(live[name].values, model.infer(seen).filtered(name)[-1])


def test_annotations_outlast_fitting_pickling_and_unrolling():
    model = umbrella().annotate(title="Weather", comments={"rain": "At noon"}, positions={"rain": (1, 2)})
    for kept in (sepset.fit(model, {"umbrella": SIGHTINGS}), pickle.loads(pickle.dumps(model))):
        assert (kept.title, dict(kept.positions)) == ("Weather", {"rain": (1, 2)})
    assert dict(model.unroll(2).comments) == {("rain", 0): "At noon", ("rain", 1): "At noon"}
    with pytest.raises(ModelError, match="Lag"):
        model.annotate(titles={Lag("rain"): "Yesterday"})


def test_the_best_path_fills_gaps_without_trying_every_label_at_every_step():
    emissions = np.random.default_rng(0).dirichlet(np.ones(5000), 2)
    model = chain([0.5, 0.5], [[0, 1], [1, 0]], emissions)
    path = model.infer({"y": [None, 7] * 500}, memory="1MB").decode()
    assert path["y"][::2] == emissions.argmax(axis=1)[path["x"][::2]].tolist()


@pytest.mark.parametrize("parent", ["rain", "umbrella"])
def test_a_lag_beyond_the_last_step_costs_nothing(parent):
    plain, days = umbrella(), {"umbrella": SIGHTINGS * 20}
    model = DynamicModel(plain.variables, [*plain.factors, Factor([Lag(parent, 10**9), "rain"], np.eye(2))])
    track, expected = model.infer(days), plain.infer(days)
    assert_allclose(track.smoothed("rain"), expected.smoothed("rain"))
    assert track.decode()["rain"] == expected.decode()["rain"]
    assert_array_equal(model.sample(10, seed=0).states, plain.sample(10, seed=0).states)
    assert len(model.unroll(10).factors) == 20
    fitted, expected = (sepset.fit(each, pd.DataFrame(days)).factors[1].values for each in (model, plain))
    assert_allclose(fitted, expected)

    track, expected = (each.infer({"umbrella": SIGHTINGS}) for each in (model, plain))
    assert_allclose(track.forecast("rain", 3), expected.forecast("rain", 3))
    live = model.filter()
    for sighting in SIGHTINGS:
        live = live.update({"umbrella": sighting})
    assert_allclose(live.forecast("rain", 3), track.filter().forecast("rain", 3))
    assert_allclose(live["rain"].values, expected.filtered("rain")[-1])
