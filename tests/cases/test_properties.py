"""On seeded tables with awkward labels and headings: rows are independent, and files equal frames."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from table_commands import use_small_batches

import sepset
from sepset import DynamicModel, Factor, Lag

WORDS = [
    *("yes", "no", "+", "+ve", "-ve", "=A1", "@home", "'tis", "None", "TRUE", "007", "Total", "Zoë", "茅"),
    *("a,b", "a;b", "a|b", "a\tb", 'say "hi"', "two\nlines", "two\rlines", "smoker", "status", "<5", "x^"),
]
SEEDS = range(24)


def awkward_table(seed):
    """Ids, three columns of labels that may be headings too, and three of numbers, with gaps."""
    random, rows = np.random.default_rng(seed), 40
    names = random.choice([word for word in WORDS if word not in ("+", "status")], 6, replace=False).tolist()
    columns = [random.choice(random.choice([*WORDS, *names], 3), rows).astype(object) for _ in range(3)]
    columns += [
        random.lognormal(2, 2, rows).round(3),
        random.integers(3, size=rows),
        random.random(rows) < 0.5,
    ]
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))[random.permutation(names)]
    frame = frame.mask(random.random(frame.shape) < 0.15)
    frame.insert(random.integers(7), "key", [f"case {at}" for at in range(rows)])
    return frame


def dynamic(model):
    """The model at each step, with a hidden chain that its first variable depends on."""
    first, *others = model.variables
    count = len(model.variables[first])
    factors = [Factor(["hidden"], [1, 1]), Factor([Lag("hidden"), "hidden"], [[3, 1], [1, 2]])]
    factors.append(Factor(["hidden", first], 1 + np.arange(2 * count).reshape(2, count) % 3))
    factors += [Factor([name], np.ones(len(model.variables[name]))) for name in others]
    return DynamicModel({**model.variables, "hidden": ["up", "down"]}, factors, normalize=True)


def as_text(frame):
    return frame.to_csv(index=False, lineterminator="\r\n")


def texts_in(text):
    return pd.read_csv(io.StringIO(text, newline=""), dtype=str, keep_default_na=False)


def assert_same_model(found, expected):
    assert {name: [*map(str, labels)] for name, labels in found.variables.items()} == {
        name: [*map(str, labels)] for name, labels in expected.variables.items()
    }
    for one, other in zip(found.factors, expected.factors, strict=True):
        assert one.scope == other.scope
        assert_allclose(one.values, other.values, atol=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_split_or_order_of_the_rows_gives_each_the_same_answer(run, saved, monkeypatch, seed):
    frame, random = awkward_table(seed), np.random.default_rng(seed)
    tree = sepset.JunctionTree(model := sepset.learn(frame, "tree"))
    target, spoiled = next(iter(model.variables)), frame.astype(object)
    spoiled.iloc[random.integers(40), random.integers(7)] = "unheard of"
    whole, shuffled = tree.score(spoiled, [target]), spoiled.sample(frac=1, random_state=seed)
    parts = [tree.score(shuffled[at : at + size], [target]) for at, size in ((0, 1), (1, 9), (10, 30))]
    pd.testing.assert_frame_equal(pd.concat(parts).sort_index(), whole, check_dtype=False)
    for job in (["score", "-t", target], ["impute"]):
        expected = texts_in(run(*job, saved(model), saved(as_text(spoiled))).out)
        with monkeypatch.context() as patch:
            use_small_batches(patch, random.integers(1, 200))
            found = texts_in(run(*job, saved(model), saved(as_text(shuffled))).out).set_axis(shuffled.index)
        numbers = [name for name in expected if name.startswith(("P(", "log_"))]
        found, expected = (
            each.replace({name: {"": "nan"} for name in numbers}) for each in (found.sort_index(), expected)
        )
        pd.testing.assert_frame_equal(
            *(each.astype(dict.fromkeys(numbers, float)) for each in (found, expected))
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_each_command_on_a_saved_frame_equals_its_function(run, saved, learned, tmp_path, seed):
    frame = awkward_table(seed)
    path, model = saved(as_text(frame)), sepset.learn(frame, "tree")
    assert_same_model(learned(path, "--structure", "tree"), model)
    tree, target = sepset.JunctionTree(model), next(iter(model.variables))
    found, expected = (
        texts_in(run("score", saved(model), path, "-t", target).out),
        tree.score(frame, [target]),
    )
    assert_allclose(found.iloc[:, 2:-1].astype(float), expected.iloc[:, 2:-1])
    assert found["status"].tolist() == expected["status"].tolist() == ["ok"] * 40
    filled = texts_in(run("impute", saved(model), path).out)
    assert_allclose(tree.score(filled)["log_evidence"], tree.score(tree.impute(frame))["log_evidence"])
    hmm = dynamic(model)
    assert (
        run("track", saved(hmm), path).numbers("P(hidden=up)")
        == hmm.infer(frame).smoothed("hidden")[:, 0].tolist()
    )
    for given in (model, hmm):
        assert run("fit", saved(given), path, "--tolerance", 0.01, "-o", tmp_path / "fitted.json").status == 0
        assert_same_model(sepset.load(tmp_path / "fitted.json"), sepset.fit(given, frame, tolerance=0.01))


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_a_command_writes_is_read_back_unchanged(run, saved, learned, tmp_path, seed):
    frame, suffix = awkward_table(seed), [".csv", ".tsv", ".parquet"][seed % 3]
    model = sepset.learn(frame, "tree")
    tree, file, labelled = (
        sepset.JunctionTree(model),
        saved(model),
        frame.select_dtypes(exclude=float).columns,
    )
    filled, again, samples = (tmp_path / f"{name}{suffix}" for name in ("filled", "again", "samples"))
    assert run("impute", file, saved(as_text(frame)), "--as-numbers", "-o", filled).status == 0
    assert run("impute", file, filled, "-o", again).status == 0
    assert run("impute", file, again).out == run("impute", file, filled).out
    expected = tree.score(tree.impute(frame, as_numbers=True))["log_evidence"].tolist()
    assert run("score", file, filled).numbers("log_evidence") == expected
    relearned = learned(filled, "--structure", "tree").variables
    for name in labelled.drop("key"):
        assert [*map(str, relearned[name])] == [*map(str, model.variables[name])]
    samples = samples.with_suffix(".tsv" if seed % 2 else ".csv")
    run("sample", file, "-n", 30, "--seed", seed, "-o", samples)
    drawn = sepset.infer(model).sample(30, seed)
    expected = [
        model.log_score(dict(zip(model.variables, row, strict=True)))
        for row in drawn.to_frame().to_numpy(object)
    ]
    assert run("score", file, samples).numbers("log_evidence") == expected
    assert run("track", saved(dynamic(model)), samples).status == 0
    assert run("fit", file, samples, "-o", tmp_path / "fitted.json").status == 0
