"""`sepset learn` and `sepset impute`, on files as people save them."""

import io
import math
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from table_commands import notes, use_small_batches  # noqa: F401

import sepset

_RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": [f"P{at}" for at in range(40)],
        "ill": ["yes", "no"] * 20,
        "level": (_RANDOM.normal(20, 1, 40) + [5, 0] * 20).round(2),
        "grade": _RANDOM.integers(1, 4, 40),
    }
)
CSV = TABLE.to_csv(index=False)
HEADER, *LINES = CSV.splitlines(keepends=True)


def assert_same(path, expected):
    model = sepset.load(path)
    assert dict(model.variables) == dict(expected.variables)
    np.testing.assert_allclose(
        *(np.concatenate([f.values.ravel() for f in m.factors]) for m in (model, expected))
    )


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        TABLE.to_csv(index=False, sep=";", decimal=","),
        TABLE.to_csv(sep="\t"),
        f"Ward round,,,\nExported:,today,,\n\n{CSV}\n,,,\n",
        "".join([HEADER, *LINES[:9], HEADER, *LINES[9:]]),
        CSV.replace(",yes,", ", YES ,", 3),
    ],
    ids=["plain", "semicolons", "index", "title", "joined", "spelling"],
)
def test_a_file_gives_the_model_that_its_frame_does(run, tmp_path, monkeypatch, text):
    use_small_batches(monkeypatch, 50)
    (tmp_path / "cases.csv").write_text(text)
    run("learn", tmp_path / "cases.csv", "-t", "ill", "--structure", "tan", "-o", tmp_path / "m.json")
    assert_same(tmp_path / "m.json", sepset.learn(TABLE, "tan", "ill"))


@pytest.mark.parametrize("name", ["cases.xlsx", "cases.parquet"])
def test_so_do_workbooks_and_parquet(run, tmp_path, name):
    (TABLE.to_excel if name.endswith("xlsx") else TABLE.to_parquet)(tmp_path / name, index=False)
    run("learn", tmp_path / name, "-o", tmp_path / "m.json")
    assert_same(tmp_path / "m.json", sepset.learn(TABLE))


def test_options_choose_the_states_and_edges_and_each_choice_is_told(run, tmp_path, notes):  # noqa: F811
    (tmp_path / "cases.csv").write_text(CSV)
    options = ["--edge", "ill,level", "--cuts", "level=22.5", "--labels", "ill=yes,no", "--ignore", "grade"]
    found = run("learn", tmp_path / "cases.csv", *options, "-o", tmp_path / "m.json", "--json")
    assert found["variables"] == {"ill": ["yes", "no"], "level": ["[-inf, 22.5)", "[22.5, inf]"]}
    assert found["edges"] == [["ill", "level"]]
    assert re.fullmatch(
        "left out 'id', which looks like ids.*; name it in --categorical to keep it", notes[0]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("".join(LINES), "give --names"),
        (f"{CSV}Total,,900.5,80\n", "line 42: the row seems to be a total"),
        (f"{CSV}P99,no,high,2\n", "line 42, column 'level': unknown label 'high'"),
    ],
    ids=["empty", "header", "headless", "total", "word"],
)
def test_a_doubtful_file_is_refused(run, tmp_path, text, cause):
    (tmp_path / "cases.csv").write_text(text)
    assert cause in run("learn", tmp_path / "cases.csv", "-o", tmp_path / "m.json", status=2)


def test_a_saved_model_takes_a_later_batch(run, tmp_path):
    (tmp_path / "cases.csv").write_text(CSV)
    run(
        "learn",
        tmp_path / "cases.csv",
        "--structure",
        "naive",
        "-t",
        "ill",
        "--prior",
        "1",
        "-o",
        tmp_path / "m.json",
    )
    run("fit", tmp_path / "m.json", tmp_path / "cases.csv", "--update", "-q", "-o", tmp_path / "n.json")
    assert sepset.load(tmp_path / "n.json").counts("ill").values.tolist() == [41, 41]


def test_impute_fills_gaps_and_leaves_the_rest(run, tmp_path):
    sepset.save(
        sepset.learn(TABLE, "naive", "ill", ignore=["grade"], cuts={"level": [22]}), tmp_path / "m.json"
    )
    (tmp_path / "gaps.csv").write_text("id,ill,level\n007,,26.50\n008, No,?\n")
    filled = run("impute", tmp_path / "m.json", tmp_path / "gaps.csv")
    assert filled == 'id,ill,level\n007,yes,26.50\n008, No,"[-inf, 22)"\n'
    (tmp_path / "gaps.csv").write_text("ill,level\n,26\nmaybe,\n")
    cause = run("impute", tmp_path / "m.json", tmp_path / "gaps.csv", "-o", tmp_path / "out.csv", status=1)
    assert "line 3, column 'ill': unknown label 'maybe'" in cause
    assert (tmp_path / "out.csv").read_text() == "ill,level\nyes,26\nmaybe,\n"
    pd.DataFrame({"ill": ["no", "no"], "level": [20.5, None]}).to_parquet(tmp_path / "gaps.parquet")
    assert "give --as-numbers" in run("impute", tmp_path / "m.json", tmp_path / "gaps.parquet", status=2)


@pytest.mark.slow
def test_the_raw_breast_cancer_table_is_learned_scored_and_drawn(run, tmp_path):
    cases, model = tmp_path / "cases.csv", tmp_path / "m.json"
    load_breast_cancer(as_frame=True).frame.to_csv(cases, index=False)
    run("learn", cases, "--structure", "naive", "-t", "target", "-o", model)
    scored = pd.read_csv(io.StringIO(run("score", model, cases, "-t", "target", "--likeliest")))
    assert (scored["target"] == scored["likeliest(target)"]).mean() > 0.93
    for command in (["draw", model, "-o"], ["marginals", model, "--plot"]):
        run(*command, tmp_path / "m.svg")
        size = [
            *map(
                int, re.search(r'width="(\d+)pt" height="(\d+)pt"', (tmp_path / "m.svg").read_text()).groups()
            )
        ]
        assert max(size) < min(1700, 2 * min(size))


def test_numbers_in_a_file_are_read_as_the_same_text_in_a_frame(run, tmp_path):
    columns = {
        "^plain$": [f"{at * 1.37:.2f}" if at % 9 else "NA" for at in range(60)],
        "code": [f"{at % 3:02}" for at in range(60)],
        "grade": [f"{at % 3}.50" for at in range(60)],
        "count": [str(at % 4) for at in range(60)],
        "tiny": [f"{at}e-3" for at in range(60)],
    }
    (frame := pl.DataFrame(columns)).write_csv(tmp_path / "cases.csv")
    run("learn", tmp_path / "cases.csv", "--categorical", "Grade", "-o", tmp_path / "m.json")
    learned, expected = sepset.load(tmp_path / "m.json"), sepset.learn(frame, categorical=["grade"])
    assert dict(learned.variables) == dict(expected.variables)
    assert learned.log_entries == pytest.approx(expected.log_entries)


def test_tiers_strengths_and_their_picture(run, tmp_path):
    cases = sepset.infer(sepset.load("examples/asia.bif")).sample(3000, seed=0).to_frame()
    cases[["bronchitis", "smoker"]].to_csv(path := tmp_path / "cases.csv", index=False)
    options = ["--tier", "bronchitis", "--tier", "smoker", "--resamples", "5", "--plot", tmp_path / "m.dot"]
    found = run("learn", path, *options, "--json", "-o", tmp_path / "m.json")
    assert found["strengths"] == [{"parent": "bronchitis", "child": "smoker", "strength": 1, "direction": 1}]
    assert found["bic"] == pytest.approx(-2 * found["log_likelihood"] + 3 * math.log(3000))
    assert "1.00" in (tmp_path / "m.dot").read_text()
    assert "auto or a number" in run("learn", path, "--prior", "x", "-o", tmp_path / "m.json", status=2)


def test_a_panel_gives_a_dynamic_model(run, tmp_path):
    rows = [f"{who},{day},{'ab'[(who + day // 10) % 2]}" for who in range(9) for day in range(30)]
    (path := tmp_path / "panel.csv").write_text("\n".join(["who,day,mood", *rows]))
    run("learn", path, "--sequence", "who", "--time", "day", "-o", tmp_path / "m.json")
    assert sepset.Lag("mood") in sepset.load(tmp_path / "m.json").parents("mood")
