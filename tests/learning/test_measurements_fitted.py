"""Fitting Gaussians, against plain averages and hmmlearn."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import sepset
from sepset import DynamicModel, Factor, Gaussian, Lag, Model


def blank_mixture(count):
    return Model.bayesian({"state": count, "x": float}, [Factor.blank(["state"]), Gaussian(["state"], "x")])


def blank_chain(count):
    tables = [Factor.blank(["state"]), Factor.blank([Lag("state"), "state"]), Gaussian(["state"], "x")]
    return DynamicModel({"state": count, "x": float}, tables)


def chain_and_values(steps=1500):
    start, moves = np.array([0.5, 0.3, 0.2]), np.full((3, 3), 0.05) + 0.85 * np.eye(3)
    emission = Gaussian(["state"], "x", [0, 3, 7], [1, 0.7, 1.5])
    tables = [Factor(["state"], start), Factor([Lag("state"), "state"], moves), emission]
    chain = DynamicModel({"state": 3, "x": float}, tables)
    return chain, chain.sample(steps, seed=0).to_frame()["x"].to_numpy()


def peer_of(chain):
    peer = pytest.importorskip("hmmlearn.hmm").GaussianHMM(3, init_params="", n_iter=500, tol=1e-6)
    start, moves, emission = chain.factors
    peer.startprob_, peer.transmat_ = start.values, moves.values
    peer.means_, peer.covars_ = emission.mean[:, None], emission.sd[:, None] ** 2
    return peer


def test_counting_gives_each_groups_mean_and_sd():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"state": random.integers(0, 3, 300)})
    frame["x"] = (1e9 + random.normal(frame.state * 5, frame.state + 1)) * np.where(
        frame.index % 7, 1, np.nan
    )
    fitted, groups = sepset.fit(blank_mixture(3), frame, prior=0), frame.groupby("state")["x"]
    table = fitted.table("x")
    assert table.mean == pytest.approx(groups.mean(), abs=1e-5)
    assert table.sd == pytest.approx(groups.std(ddof=0), rel=1e-5)
    densities = norm.logpdf(frame.x, table.mean[frame.state], table.sd[frame.state])
    expected = np.nansum(densities) + np.log(fitted.table("state").values[frame.state]).sum()
    assert (fitted.fit_report.method, fitted.fit_report.parameters) == ("counting", 8)
    assert fitted.fit_report.log_likelihood == pytest.approx(expected)


def test_a_mixture_is_recovered():
    random = np.random.default_rng(1)
    values = np.append(random.normal(0, 1, 1500), random.normal(5, 2, 500))
    fitted = sepset.fit(blank_mixture(2), pd.DataFrame({"x": values}))
    order = fitted.table("x").mean.argsort()
    assert fitted.table("x").mean[order] == pytest.approx([0, 5], abs=0.3)
    assert fitted.table("state").values[order] == pytest.approx([0.75, 0.25], abs=0.03)
    assert fitted.fit_report.log_likelihood == pytest.approx(
        sepset.JunctionTree(fitted).score(pd.DataFrame({"x": values})).log_evidence.sum()
    )


def test_no_variance_collapses_on_repeated_values():
    values = np.append(np.zeros(50), np.random.default_rng(0).normal(5, 1, 200).round(1))
    assert sepset.fit(blank_mixture(2), pd.DataFrame({"x": values})).table("x").sd.min() > 0.01


def test_a_fixed_gaussian_stays():
    given = blank_mixture(2).replace(Gaussian(["state"], "x", [0, 100], 1))
    fitted = sepset.fit(given, pd.DataFrame({"x": [1.0, 2, 3, 99]}), fixed=["x"], prior=0)
    assert fitted.table("x").mean.tolist() == [0, 100]
    assert fitted.table("state").values == pytest.approx([0.75, 0.25])


def test_smoothing_viterbi_and_likelihood_match_hmmlearn():
    chain, values = chain_and_values()
    peer, track = peer_of(chain), chain.infer({"x": values})
    assert track.log_evidence == pytest.approx(peer.score(values[:, None]))
    assert track.smoothed("state") == pytest.approx(peer.predict_proba(values[:, None]), abs=1e-9)
    assert list(track.decode()["state"]) == peer.predict(values[:, None]).tolist()


def test_a_blank_chain_reaches_hmmlearns_optimum_from_the_truth():
    chain, values = chain_and_values()
    best = peer_of(chain).fit(values[:, None]).score(values[:, None])
    assert sepset.fit(blank_chain(3), {"x": values}, prior=0).fit_report.log_likelihood > best - 0.01


def test_bic_picks_the_number_of_states():
    _, values = chain_and_values(600)
    scores = {
        count: sepset.fit(blank_chain(count), {"x": values}, tolerance=1e-4).fit_report.bic
        for count in (2, 3, 4)
    }
    assert min(scores, key=scores.get) == 3


def test_imputed_numbers_beat_the_columns_mean():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"height": random.normal(170, 10, 1500), "group": random.choice(["a", "b"], 1500)})
    frame["weight"] = 0.9 * frame.height - 80 + 8 * (frame.group == "b") + random.normal(0, 4, 1500)
    known, held = frame[:1000], frame[1000:]
    filled = sepset.JunctionTree(sepset.learn(known)).impute(held.assign(weight=np.nan), as_numbers=True)
    assert (filled.weight - held.weight).abs().mean() < 0.6 * (known.weight.mean() - held.weight).abs().mean()


def test_a_row_with_one_case_gets_the_pooled_sd_under_em_too():
    frame = pd.DataFrame({"x": [1, 2, 5, 7, 20, 1.5], "state": [0, 0, 1, 1, 2, None]})
    assert sepset.fit(blank_mixture(3), frame).table("x").sd[2] > 0.5
    lagged = blank_chain(2).replace(Gaussian([Lag("state"), "state"], "x"))
    assert sepset.fit(lagged, {"x": chain_and_values(400)[1]}).table("x", step=0).sd.min() > 0.5


def test_a_start_far_from_the_data_is_reported():
    given = blank_mixture(2).replace(Gaussian(["state"], "x", [0, 1], 1))
    with pytest.warns(UserWarning, match="no case fits"):
        sepset.fit(given, pd.DataFrame({"x": 1e4 + np.arange(50.0)}))


def test_the_command_fits_a_blank_gaussian(tmp_path, command):
    sepset.save(blank_mixture(2), tmp_path / "blank.json")
    pd.DataFrame({"x": [1, 2, 3, 11, 12, 13]}).to_csv(tmp_path / "x.csv", index=False)
    assert command("fit", tmp_path / "blank.json", tmp_path / "x.csv", "-o", tmp_path / "out.json")[0] == 0
    assert sorted(sepset.load(tmp_path / "out.json").table("x").mean) == pytest.approx([2, 12])
    assert "real variable" in command("decode", tmp_path / "out.json", "--format", "uai")[2]
