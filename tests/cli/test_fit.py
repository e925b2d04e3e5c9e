"""The fit command, and structures in JSON."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from table_commands import notes, use_small_batches  # noqa: F401

import sepset
from sepset.formats.models.json import write_json

CHAIN = {
    "version": 1,
    "kind": "bayesian",
    "variables": {"Mon": ["dry", "wet"], "Tue": ["dry", "wet"], "Wed": ["dry", "wet"]},
    "factors": [
        {"scope": ["Mon"], "table": [0.5, 0.5]},
        {"scope": ["Mon", "Tue"]},
        {"scope": ["Tue", "Wed"]},
    ],
}
WEEKS = "Mon,Tue,Wed,n\ndry,dry,wet,3\nwet,wet,wet,1\ndry,wet,dry,2\n"


@pytest.fixture(autouse=True)
def _in_scratch_folder(_in_project_root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chain.json").write_text(json.dumps(CHAIN))
    Path("markov.json").write_text(json.dumps(CHAIN | {"kind": "markov"}))
    Path("weeks.csv").write_text(WEEKS)


@pytest.fixture
def fit(run):
    def fit(*options, model="chain.json", cases="weeks.csv"):
        run("fit", model, cases, "-o", "out.json", "--quiet", *options)
        return [factor.values for factor in sepset.load("out.json").factors]

    return fit


def test_weights_fixed_and_tied_factors_reach_the_fit(fit):
    first, second, third = fit("--weights", "n", "--fixed", "Mon", "--tied", "Tue,Wed", "--prior", "0.5")
    assert first.tolist() == [0.5, 0.5]
    np.testing.assert_allclose(second, [[3.5 / 9, 5.5 / 9], [2.5 / 5, 2.5 / 5]])
    assert np.array_equal(second, third)


@pytest.mark.parametrize("edges", ["*+*", "@1-2", "Mon+Tue, @2"])
def test_the_edges_of_a_markov_network_can_be_named_in_several_ways(fit, edges):
    expected = sepset.fit(sepset.load("markov.json"), pl.read_csv("weeks.csv"), tied=[[1, 2]], penalty=2)
    found = fit("--tied", edges, "--penalty", "2", model="markov.json")
    for table, factor in zip(found, expected.factors, strict=True):
        np.testing.assert_allclose(table, factor.values)


def test_iterations_go_to_standard_error_and_the_report_to_standard_output(command):
    Path("weeks.csv").write_text(WEEKS + "dry,,wet,1\n")
    status, out, err = command("fit", "chain.json", "weeks.csv", "-o", "out.bif", "--json")
    assert status == 0
    report, fitted = json.loads(out), sepset.load("out.bif")
    assert (report["method"], report["converged"], report["unused_columns"]) == ("EM", True, ["n"])
    assert len(err.splitlines()) == len(report["iterations"]) > 1
    assert f"log-likelihood {report['log_likelihood']:.4f}" in err.splitlines()[-1]
    scored = sepset.JunctionTree(fitted).score(pl.read_csv("weeks.csv"), [])
    assert report["log_likelihood"] == pytest.approx(scored["log_evidence"].sum())


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_model(fit, monkeypatch):
    clean = fit("--weights", "n")
    text = "Log\n\n mon ;TUE;Wed;n\nDry;dry ;wet;1,5\n;;;\nwet;wet;wet;1\ndry;wet;dry;2\ndry;dry;wet;1,5\n"
    Path("saved.csv").write_text(text, encoding="utf-16", newline="\r\n")
    pl.read_csv("weeks.csv").write_excel("saved.xlsx")
    pl.read_csv("weeks.csv").write_parquet("saved.parquet")
    use_small_batches(monkeypatch, 8)
    for name in ("saved.csv", "saved.xlsx", "saved.parquet"):
        for found, expected in zip(fit("--weights", "n", cases=name), clean, strict=True):
            np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("last_row", "options", "message"),
    [
        ("dry,fog,dry,1", [], "weeks.csv, line 5, column 'Tue': unknown label 'fog'"),
        ("dry,dry,dry,1,wet", [], "line 5: the row has a cell under no heading"),
        ("dry,dry,dry,", ["--weights", "n"], "line 5, column 'n': the weight is empty"),
        ("", ["--tied", "Tue,Thu"], "'Thu' names no factor"),
        ("", ["--fixed", "@1-3"], "'@1-3' names no factor"),
        ("", ["-o", "weeks.csv"], "its cases would be lost"),
        ("", ["-o", "./chain.json"], "its given tables would be lost"),
        ("", ["-o", "out.txt"], "error: out.txt: the name must end in"),
        ("", ["-o", "nowhere/out.json"], "cannot be written"),
    ],
)
def test_bad_input_is_refused_before_any_fitting_or_writing(run, monkeypatch, last_row, options, message):
    Path("weeks.csv").write_text(WEEKS + last_row)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    use_small_batches(monkeypatch, 8)
    err = run("fit", "chain.json", "weeks.csv", "-o", "out.json", *options, status=2)
    assert message in err
    assert "iteration" not in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_impossible_row_has_its_own_status(run):
    factors = [{"scope": ["Mon"], "table": [1, 0]}, *CHAIN["factors"][1:]]
    Path("chain.json").write_text(json.dumps(CHAIN | {"factors": factors}))
    err = run("fit", "chain.json", "weeks.csv", "-o", "out.json", status=3)
    assert "line 3, column 'Mon'" in err


def test_a_structure_is_written_as_it_was_read_and_answers_nothing(run):
    assert json.loads("".join(write_json(sepset.load("chain.json")))) == CHAIN
    assert "no numbers for factor 1" in run("marginals", "chain.json", status=2)
    assert "no numbers" in run("convert", "chain.json", "chain.bif", status=2)


def test_a_format_with_no_tables_is_refused(run, tmp_path):
    sepset.save(sepset.Model({"A": 2}, [sepset.Factor.blank(["A"])]), model := tmp_path / "blank.json")
    assert "holds no tables" in run("fit", model, "cases.csv", "-o", tmp_path / "m.gr", status=2)
