"""Dynamic models in JSON and XDSL, and the commands that take them."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest
from dynamic_models import chain, random_model, umbrella
from numpy.testing import assert_allclose, assert_array_equal

import sepset
from sepset import Lag

MODEL, DAYS = "examples/umbrella.json", "examples/days.csv"
PUMP = """<smile version="1.0" id="pump"><nodes>
<cpt id="Make"><state id="old"/><state id="new"/><probabilities>0.4 0.6</probabilities></cpt>
<cpt id="Load" dynamic="plate"><state id="low"/><state id="high"/><probabilities>.5 .5</probabilities></cpt>
<cpt id="Worn" dynamic="plate"><state id="no"/><state id="yes"/><parents>Make</parents>
<probabilities>0.8 0.2 1 0</probabilities></cpt>
</nodes><dynamic numslices="5">
<cpt id="Worn" order="1"><parents>Load Worn</parents>
<probabilities>.9 .1 0 1 .6 .4 0 1  .99 .01 0 1 .95 .05 0 1</probabilities></cpt>
</dynamic></smile>"""


@pytest.fixture
def run(command):
    def run(*arguments, status=0):
        code, out, err = command(*arguments)
        assert code == status, err
        return err if status > 1 else list(csv.DictReader(io.StringIO(out)))

    return run


def loaded(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return sepset.load(folder / name)


@pytest.mark.parametrize("seed", range(8))
def test_json_holds_any_dynamic_model(seed, tmp_path):
    model = random_model(np.random.default_rng(seed), spread=900 * (seed % 2))
    sepset.save(model, tmp_path / "model.json")
    again = sepset.load(tmp_path / "model.json")
    assert (dict(again.variables), again.static) == (dict(model.variables), model.static)
    for one, other in zip(model.factors, again.factors, strict=True):
        assert one.scope == other.scope
        assert_allclose(one.log_values, other.log_values, atol=1e-12)
    with pytest.raises(sepset.FormatError, match="unroll"):
        sepset.save(model, tmp_path / "model.bif")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"dynamic"', '"bayesian"', 'lags needs "kind": "dynamic"'),
        ('"lag": "rain"', '"lag": "rain", "step": 2', "unknown key 'step'"),
        ('"lag": "rain"', '"lag": "rain", "steps": 0', "at least 1"),
        ('"lag": "rain"', '"lag": "snow"', "no variable 'snow'"),
        ('"version": 2', '"version": 2, "static": "rain"', "must be a list"),
        ('"version": 2', '"version": 2, "evidence": {}', "has no 'evidence'"),
        ('"version": 2', '"version": 2, "counts": {}', "has no 'counts'"),
    ],
)
def test_a_slip_in_json_is_named(old, new, cause, tmp_path):
    with pytest.raises(sepset.FormatError, match=cause):
        loaded(tmp_path, "model.json", Path(MODEL).read_text(encoding="utf-8").replace(old, new))


def test_a_temporal_table_of_xdsl_has_the_ordinary_parents_first(tmp_path):
    model = loaded(tmp_path, "pump.xdsl", PUMP)
    assert model.static == ("Make",)
    assert model.factors[-1].scope == ("Make", Lag("Load"), Lag("Worn"), "Worn")
    track = model.infer({"Make": "old", "Load": ["high", "low"], "Worn": ["no", None]})
    assert track.smoothed("Worn")[1] == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('order="1"', 'order="2"', "'Worn' has a table of order '2'"),
        ('"Load" dynamic="plate"', '"Load" dynamic="terminal"', "'Load' is of the kind 'terminal'"),
        ("Load Worn", "Make Worn", "parent 'Make', which is not on the plate"),
        (".9 .1 0 1 .6", ".9 0 1 .6", "table of 'Worn' has 15 numbers"),
        (".9 .1 0 1 .6", ".9 .9 0 1 .6", "sum to 1.8"),
        ("</nodes>", '<decision id="Fix"><state id="a"/></decision></nodes>', "decision node 'Fix'"),
    ],
)
def test_what_cannot_be_read_of_xdsl_is_refused_by_name(old, new, cause, tmp_path):
    with pytest.raises(sepset.FormatError, match=cause):
        loaded(tmp_path, "pump.xdsl", PUMP.replace(old, new))


@pytest.mark.skipif("SEPSET_DATA" not in os.environ, reason="needs the public models")
def test_genies_latch_holds_from_set_until_reset():
    latch = sepset.load(Path(os.environ["SEPSET_DATA"], "formats/xdsl/genie_dynamic.xdsl"))
    inputs = {"S": [str(step == 3) for step in range(10)], "R": [str(step == 7) for step in range(10)]}
    assert_array_equal(latch.infer(inputs).smoothed("NOR1")[:, 0], [0, 0, 0, 1, 1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize(("flags", "question"), [([], "smoothed"), (["--filter"], "filtered")])
def test_track_writes_a_row_for_each_row(flags, question, run):
    rows = run("track", MODEL, DAYS, "-t", "rain", "--sequence", "office", *flags)
    assert list(rows[0]) == ["office", "day", "P(rain=yes)", "P(rain=no)", "log_evidence", "status"]
    assert [row["day"] for row in rows] == list("11223345")
    for office, seen in (("north", ["yes", "yes", "no", "yes", "yes"]), ("south", ["no", None, "yes"])):
        track, own = umbrella().infer({"umbrella": seen}), [row for row in rows if row["office"] == office]
        assert_allclose([float(row["P(rain=yes)"]) for row in own], getattr(track, question)("rain")[:, 0])
        assert float(own[0]["log_evidence"]) == pytest.approx(track.log_evidence)


def test_track_gives_the_best_path_of_the_variables_with_no_column(run, tmp_path):
    (tmp_path / "days.csv").write_text("umbrella\nyes\nyes\n\nno\nno\nyes\nyes\n", encoding="utf-8")
    rows = run("track", MODEL, tmp_path / "days.csv", "--best")
    expected = umbrella().infer({"umbrella": ["yes", "yes", None, "no", "no", "yes", "yes"]}).decode()
    assert [row["rain"] for row in rows] == expected["rain"]


def test_a_bad_row_spoils_only_the_answers_that_depend_on_it(run, tmp_path):
    sepset.save(chain([0.5, 0.5], np.eye(2), np.eye(2)), tmp_path / "exact.json")
    (tmp_path / "steps.csv").write_text("id,y\na,0\nb,1\nc,1\na,1\nb,7\nc,1\nb,1\n", encoding="utf-8")
    arguments = "track", tmp_path / "exact.json", tmp_path / "steps.csv", "--sequence", "id"
    rows = run(*arguments, status=1)
    assert [row["P(x=1)"] for row in rows] == ["", "", "1.0", "", "", "1.0", ""]
    assert "impossible evidence at step 1 of sequence 'a'" in rows[0]["status"]
    assert "unknown label '7'" in rows[4]["status"]
    assert "cannot be read at step 1 of sequence 'b'" in rows[6]["status"]
    assert [row["P(x=1)"] for row in run(*arguments, "--filter", status=1)] == [
        "0.0",
        "1.0",
        "1.0",
        "",
        "",
        "1.0",
        "",
    ]
    assert [row["x"] for row in run(*arguments, "--best", status=1)] == ["", "", "1", "", "", "1", ""]


def test_the_plot_has_a_line_for_each_label_and_keeps_text_as_text(run, tmp_path):
    pytest.importorskip("pygraphviz")
    text = Path(MODEL).read_text(encoding="utf-8").replace('"rain"', '"<b>rain"')
    (tmp_path / "model.json").write_text(text, encoding="utf-8")
    run("track", tmp_path / "model.json", DAYS, "--sequence", "office", "--plot", tmp_path / "plot.svg")
    picture = (tmp_path / "plot.svg").read_text(encoding="utf-8")
    assert "P(&lt;b&gt;rain)" in picture
    assert picture.count('stroke-width="1.5"') == 2


def test_fit_and_convert_take_a_dynamic_model_and_other_commands_say_what_does(run, tmp_path):
    run("fit", MODEL, DAYS, "--sequence", "office", "--fixed", "umbrella", "-o", tmp_path / "fitted.json")
    seen = {"umbrella": ["yes", "yes", "no", "yes", "yes", "no", None, "yes"], "id": list("nnnnnsss")}
    expected = sepset.fit(umbrella(), seen, sequence="id", fixed=["umbrella"])
    assert_allclose(sepset.load(tmp_path / "fitted.json").factors[1].values, expected.factors[1].values)
    run("convert", MODEL, tmp_path / "three.json", "--unroll", 3)
    assert sepset.load(tmp_path / "three.json").parents(("rain", 2)) == (("rain", 1),)
    for command in (
        ["marginals", MODEL],
        ["score", MODEL, DAYS],
        ["treewidth", MODEL],
        ["plan", MODEL],
    ):
        assert "Use sepset track" in run(*command, status=2)
    assert "is not a dynamic model" in run("track", "examples/asia.bif", DAYS, status=2)


@pytest.mark.parametrize("flags", [[], ["--sequence", "id"], ["--best"], ["--sequence", "id", "--filter"]])
@pytest.mark.parametrize("total", ["Total,a,1", "Total,,7", "Sum:,,"])
def test_a_last_row_of_totals_is_not_a_step(total, flags, run, tmp_path):
    sepset.save(chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.3, 0.7]]), tmp_path / "m.json")
    steps = "day,id,y\n1,a,0\n2,b,0\n3,a,1\n"
    (tmp_path / "clean.csv").write_text(steps, encoding="utf-8")
    (tmp_path / "total.csv").write_text(f"{steps}{total}\n", encoding="utf-8")
    *rows, last = run("track", tmp_path / "m.json", tmp_path / "total.csv", *flags, status=1)
    assert rows == run("track", tmp_path / "m.json", tmp_path / "clean.csv", *flags)
    assert "seems to be a total" in last["status"]
    assert not any(list(last.values())[2:-1])


def test_a_sequence_may_be_called_total_but_a_fit_refuses_a_row_of_totals(run, tmp_path):
    (path := tmp_path / "steps.csv").write_text("id,umbrella\nTotal,yes\nTotal,no\n", encoding="utf-8")
    assert [row["status"] for row in run("track", MODEL, path, "--sequence", "id")] == ["ok", "ok"]
    path.write_text("id,umbrella\na,yes\nTotal,\n", encoding="utf-8")
    assert "seems to be a total" in run("fit", MODEL, path, "-o", tmp_path / "fitted.json", status=2)


@pytest.mark.parametrize(
    "text", ["wet,dry\n-1.5,-2e-1\n,\n-inf,0\n", "Readings\nDry ; wet\n-0,2;-1,5\nNA;NA\n0;-Inf\n"]
)
def test_track_takes_columns_of_log_likelihoods(text, run, tmp_path):
    (path := tmp_path / "steps.csv").write_text(text, encoding="utf-8")
    rows = run("track", MODEL, path, "-t", "rain", "--log-likelihoods", "rain=wet,dry")
    expected = umbrella().infer(log_likelihoods={"rain": [[-1.5, -0.2], [0, 0], [-np.inf, 0]]})
    assert_allclose([float(row["P(rain=yes)"]) for row in rows], expected.smoothed("rain")[:, 0])


def test_a_bad_log_likelihood_is_named(run, tmp_path):
    (path := tmp_path / "steps.csv").write_text("id,wet,dry\na,0,-1\nb,-1,\nc,high,0\n", encoding="utf-8")
    arguments = "track", MODEL, path, "--sequence", "id", "--log-likelihoods"
    statuses = [row["status"].partition(" is")[0] for row in run(*arguments, "rain=wet,dry", status=1)]
    assert statuses == ["ok", "'', in 'dry',", "'high', in 'wet',"]
    assert "a column for each of 'yes', 'no'" in run(*arguments, "rain=wet", status=2)


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("umbrella,note\nyes,\n,\n,\nno,x\n", ["yes", None, None, "no"]),
        ("umbrella,day\nyes,1\n,\n,2\nno,3\n", ["yes", None, "no"]),
    ],
)
def test_an_empty_row_is_a_step_unless_the_others_have_ids(run, tmp_path, text, seen):
    (tmp_path / "steps.csv").write_text(text)
    rows = run("track", MODEL, tmp_path / "steps.csv", "-t", "rain")
    expected = sepset.load(MODEL).infer({"umbrella": seen}).smoothed("rain")[:, 0]
    assert_allclose([float(row["P(rain=yes)"]) for row in rows], expected)


def test_weights_on_a_dynamic_model_are_refused_by_their_flag(run, tmp_path):
    assert "takes no --weights" in run(
        "fit", MODEL, DAYS, "--weights", "office", "-o", tmp_path / "m.json", status=2
    )
