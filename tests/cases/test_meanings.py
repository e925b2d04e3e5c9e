"""What a cell, a row or a column means, where a guess would get it wrong."""

import io
import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier
from table_commands import use_small_batches

import sepset
from sepset import EvidenceError, Factor, Model
from sepset.sklearn import NetworkClassifier

SAMPLES = Path(__file__).with_name("samples")
ASIA, UMBRELLA, INCOME = "examples/asia.bif", "examples/umbrella.json", SAMPLES / "income.json"


@pytest.mark.parametrize("cells", [20, 10**6])
@pytest.mark.parametrize("row", ["{}", "A,{}", "A;{}"])
def test_a_decimal_mark_holds_for_the_whole_file(run, saved, monkeypatch, cells, row):
    use_small_batches(monkeypatch, cells)
    lines = map(row.format, ["income", *["61.000"] * 30, "1.250.000", "61.000"])
    assert (
        run("score", INCOME, saved("\n".join(lines)), "-t", "default").numbers("P(default=yes)") == [0.1] * 32
    )


def test_the_decimal_mark_is_shown_by_any_column_of_numbers_or_else_given(run, saved):
    found = run("score", INCOME, saved("id;income;ratio\nA;61.000;0,18\n"), "-t", "default")
    assert (found.numbers("P(default=yes)"), "decimal mark: ','" in found.err) == ([0.1], True)
    for text in (
        "id;income\nA;61.000\n",
        "id,income\nA,61.000\nB,950\n",
        "id;income;ratio\nA;61.000;0.5\nB;950;\n",
    ):
        doubtful = run("score", INCOME, saved(text), "-t", "default")
        assert (doubtful.status, "line 2" in doubtful.err, "--decimal" in doubtful.err) == (1, True, True)
        for mark, chance in (",", 0.1), (".", 0.9):
            given = run("score", INCOME, saved(text), "-t", "default", "--decimal", mark)
            assert float(given.column("P(default=yes)")[0]) == pytest.approx(chance)


def test_weights_follow_the_decimal_mark(run, saved, tmp_path):
    coin, out = saved(Model.bayesian({"side": ["a", "b"]}, [Factor.blank(["side"])])), tmp_path / "m.json"
    arguments = "--weights", "n", "--prior", 0, "-o", out
    assert "--decimal" in run("fit", coin, saved("side;n\na;1.200\nb;3.400\n"), *arguments).err
    run("fit", coin, saved("side;n\na;1.200\nb;3.400\n"), *arguments, "--decimal", ",")
    assert sepset.load(out).counts("side").values.tolist() == [1200, 3400]
    run("fit", coin, saved("side,n\na,1.200\nb,3.400\n"), *arguments)
    assert sepset.load(out).counts("side").values.tolist() == [1.2, 3.4]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize(("ratio", "options"), [("0,18", []), ("1", ["--decimal", ","])])
@pytest.mark.parametrize("job", [["impute"], ["score", "-t", "income"]])
def test_thousands_are_read_back_as_thousands(run, saved, tmp_path, job, ratio, options, suffix):
    path, out = saved(f"income;ratio\n61.000;{ratio}\n"), tmp_path / f"out{suffix}"
    assert run(*job, INCOME, path, *options, "-o", out).status == 0
    assert run("score", INCOME, out, "-t", "default").numbers("P(default=yes)") == [0.1]


def test_signs_survive_imputing_and_learning_again(run, saved, learned):
    path = SAMPLES / "plus_minus.csv"
    filled = run("impute", saved(learned(path, "--edge", "swab,fever")), path).out
    assert filled == path.read_text().replace("+,\n", "+,yes\n")
    again = learned(saved(filled), "--edge", "swab,fever", "--prior", 1)
    assert again.variables["swab"] == ("+", "-")
    assert run("score", saved(again), path, "-t", "fever").numbers("P(fever=yes)") == [4 / 6] * 3 + [
        0.2
    ] * 3 + [4 / 6]


def test_missing_cells_are_counted_and_the_markers_can_be_set(run, saved, caplog):
    path = saved("id,income,default\n1,-,yes\n2,None,\n3,,-\n4,-99,no\n")
    assert (
        "missing cells: 'income' 3 (1 of '-', 1 of 'None'), 'default' 2 (1 of '-')"
        in run("score", INCOME, path).err
    )
    chosen = run("score", INCOME, path, "--missing", "-99", "--missing", "None")
    assert [status == "ok" for status in chosen.column("status")] == [False, True, False, True]
    assert float(chosen.column("log_evidence")[3]) == pytest.approx(math.log(0.5))
    tree = sepset.JunctionTree(sepset.load(INCOME))
    scored = tree.score(pd.DataFrame({"income": [-99.0, 5.0]}), ["default"], missing=-99)
    assert scored["P(default=yes)"].tolist() == pytest.approx([0.5, 0.9])
    tree.score(pd.DataFrame({"income": ["-"]}))
    assert "missing cells: 'income' 1 (1 of '-')" in caplog.text
    frame = pd.DataFrame({"x": [-99, 1.5, 2.5], "y": ["NA", "EU", "-99"]})
    assert dict(sepset.learn(frame, missing=[-99]).variables) == {
        "x": sepset.learn(frame[1:]).variables["x"],
        "y": ("EU", "NA"),
    }


@pytest.mark.parametrize(
    "text",
    [
        (SAMPLES / "header_taken_as_title.csv").read_text(),
        (SAMPLES / "heading_is_label.csv").read_text(),
        "rain,wet\n" + "dry,dry\nrain,wet\ndry,wet\n" * 9,
        "rain,wet\n" + "dry,dry\nsnow,dry\n" * 9 + "rain,wet\n",
        "colour,size\nred,big\nblue,small\n,\ngreen,huge\nblue,small\nred,big\n",
        "colour,size\ngreen,huge\n" + "red,big\nblue,small\n" * 15,
        "Name:,Colour:\nAnn,green\nBob,red\nCy,red\nDi,blue\nEd,blue\n",
        "name,colour\r\r\nAnn,green\r\r\nBob,red\r\r\nCy,red\r\r\nDi,blue\r\r\nEd,blue\r\r\n",
        "name,kids\nAnn,3+\nBob,2\nCy,1\nDi,2\n",
        'colour\n""\ngreen\nred\nred\nred\n',
        "op,x\n" + "mean,1\nmax,2\n" * 5 + "sum,3\n",
        "0,1\n" + "0,1\n1,1\n0,0\n" * 9,
    ],
)
def test_the_first_row_of_a_clean_file_is_its_header(saved, learned, text):
    found, expected = learned(saved(text)), sepset.learn(pd.read_csv(io.StringIO(text)))
    assert dict(found.variables) == dict(expected.variables)
    assert_allclose(found.log_entries, expected.log_entries)


def test_a_file_with_no_header_takes_names(run, saved, learned, tmp_path):
    path = SAMPLES / "no_header.csv"
    assert "--names" in run("learn", path, "-o", tmp_path / "m.json").err
    model = learned(path, "--names", "a,b,c", "--prior", 1)
    assert dict(model.variables) == {"a": (0, 1), "b": (0, 1), "c": ("a", "b")}
    assert model.counts("a").values.sum() >= 6 + 2
    assert run("score", saved(model), path, "--names", "a,b,c").column("status") == ["ok"] * 6
    assert "has 3 columns" in run("score", saved(model), path, "--names", "a,b,c,d").err


def test_neither_a_name_nor_a_weight_drops_a_column():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.integers(15, 60, 200) for name in ("body_mass_index", "NO", "id")})
    frame = frame.assign(rank=random.permutation(200), ward=[*"abcdefghij"] * 20)
    assert list(sepset.learn(frame, weights=np.full(200, 0.02)).variables) == list(frame)
    ill = frame["ward"] < "f"
    assert NetworkClassifier().fit(frame, ill, np.full(200, 0.02)).score(frame, ill) == 1
    assert (
        AdaBoostClassifier(NetworkClassifier(), n_estimators=3)
        .fit(frame[["NO"]], frame["NO"] > 30)
        .score(frame[["NO"]], frame["NO"] > 30)
        == 1
    )
    ranks = pd.DataFrame({"rank": range(200)})
    assert NetworkClassifier().fit(ranks, ranks["rank"] < 80).score(ranks, ranks["rank"] < 80) == 1


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (pd.Categorical(["AA", "Aa", "aa", "lost"] * 9), {}),
        (["AA", "Aa", "aa", "lost"] * 9, {"categorical": ["x"]}),
        (["AA", "Aa", "aa"] * 9, {}),
        (pd.Categorical(["NA", "EU"] * 9), {}),
        (["Na", "K"] * 9, {"missing": "NA"}),
        (["3.1", "3.10", "3.2"] * 9, {}),
        ([2**53, 2**53 + 1, 2**53 + 2] * 9, {}),
        ([str(2**63 + at) for at in range(3)] * 9, {}),
    ],
)
def test_distinct_values_stay_distinct(cells, options):
    model = sepset.learn(pd.DataFrame({"x": cells}), prior=0, **options)
    assert model.counts("x").to_dict() == dict.fromkeys(cells, 9)


def test_the_classifier_reads_true_as_one_and_a_number_as_the_nearest():
    flags = np.array([True, False] * 20)
    for trained, given in (
        (flags, flags.astype(float)),
        (flags.astype(int), flags),
        (flags.astype(int), 2 * flags),
        (flags, 2 * flags),
    ):
        classifier = NetworkClassifier().fit(pd.DataFrame({"x": trained}), flags)
        assert classifier.score(pd.DataFrame({"x": given}), flags) == 1


def test_a_classified_row_does_not_depend_on_the_others():
    frame = pd.DataFrame({"pain": ["None", "Mild", None, "Mild"] * 10})
    classifier = NetworkClassifier().fit(frame, [0, 1, 0, 1] * 10)
    assert_allclose(classifier.predict_proba(frame[2:3]), classifier.predict_proba(frame)[2:3])


def test_times_that_repeat_or_fall_are_refused_or_sorted(run, saved):
    refusal = run("track", UMBRELLA, "examples/days.csv")
    assert refusal.status == 2
    assert all(word in refusal.err for word in ("line 3", "--sequence", "--time", "--ignore"))
    seen = ["yes", "yes", "no", "yes", "no"]
    expected = sepset.load(UMBRELLA).infer({"umbrella": seen}).filtered("rain")[::-1, 0].tolist()
    for form in ("2026-01-1{}", "1{}/01/2026", "1/1{}/26", "Jan 1{}, 2026", "09:1{}"):
        frame = pd.DataFrame({"when": [*map(form.format, range(5))], "umbrella": seen})[::-1]
        path = saved(frame.to_csv(index=False))
        assert "--time" in run("track", UMBRELLA, path).err
        assert run("track", UMBRELLA, path, "--filter", "--time", "when").numbers("P(rain=yes)") == expected
        assert run("track", UMBRELLA, path, "--ignore", "when").status == 0
        assert_allclose(sepset.load(UMBRELLA).infer(frame, time="when").filtered("rain")[:, 0], expected)
    for given in (frame, frame[["umbrella"]].set_axis(pd.date_range("2026-01-01", periods=5)[::-1])):
        for job in (sepset.load(UMBRELLA).infer, lambda given: sepset.fit(sepset.load(UMBRELLA), given)):
            with pytest.raises(EvidenceError, match="repeats or goes back"):
                job(given)


@pytest.mark.parametrize(
    ("times", "told"),
    [
        ("1 2 5", "the gaps in 'day' are uneven"),
        ("1 2 2", "comes twice"),
        ("1 NA 3", "line 3 has no time"),
        ("26-01-03 25-12-30 26-01-01", "the day or the month first"),
        ("01/02/2026 02/01/2026 03/01/2026", "the day or the month first"),
        ("Mon Tue Wed", "must be numbers, or dates"),
    ],
)
def test_doubtful_times_are_told(run, saved, times, told):
    path = saved("day,umbrella\n" + "".join(f"{time},yes\n" for time in times.split()))
    assert told in run("track", UMBRELLA, path, "--time", "day").err


def test_log_likelihoods_are_aligned_or_refused(run, saved):
    hmm, evidence = sepset.load(UMBRELLA), pd.DataFrame({"umbrella": [None, None]}, index=["a", "b"])
    logs = pd.DataFrame({"no": [-9.0, 0], "yes": [0, -9.0]}, index=["a", "b"])
    expected = hmm.infer(log_likelihoods={"rain": [[0, -9], [-9, 0]]}).smoothed("rain")[:, 0].tolist()
    assert_allclose(hmm.infer(evidence, log_likelihoods={"rain": logs}).smoothed("rain")[:, 0], expected)
    for given in (evidence, {"umbrella": evidence["umbrella"]}):
        with pytest.raises(EvidenceError, match="the index of the log-likelihoods of 'rain' is not"):
            hmm.infer(given, log_likelihoods={"rain": logs[::-1]})
    with pytest.raises(EvidenceError, match="the index of sequence="):
        hmm.infer(evidence, sequence=pd.Series([1, 2], ["b", "a"]))
    for prefix in ("", "log_"):
        path, names = saved(logs.add_prefix(prefix).to_csv(index=False)), f"rain={prefix}no,{prefix}yes"
        assert run("track", UMBRELLA, path, "--log-likelihoods", names).numbers("P(rain=yes)") == expected


def test_a_cell_under_no_heading_is_never_lost(run, saved):
    path = saved("id,smoker,xray,note\n2,yes,no,called back, see GP\n")
    refusal = run("impute", ASIA, path)
    assert (refusal.status, refusal.out, "line 2" in refusal.err) == (2, "", True)
    assert "see GP" in run("score", ASIA, path).column("status")[0]


def test_a_workbook_is_imputed_with_its_cells_as_they_were(run, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "cases.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["income", "ratio", "default"], [61000, 0.125], [1.125, 1, "no"]]):
            sheet.write_row(at, 0, row)
    assert run("impute", INCOME, path).out == "income,ratio,default\n61000,0.125,no\n1.125,1,no\n"
    escaped = run("impute", ASIA, SAMPLES / "escapes.xlsx")
    assert (escaped.status, escaped.column("note")) == (0, ["line 1\r\nline 2", "b"])


def test_a_dynamic_fit_hides_no_variable_by_accident():
    frame = pd.DataFrame({"weather": ["yes", "no"], "umbrella": ["yes", "no"]})
    with pytest.raises(EvidenceError, match="'weather' is no variable, but it holds the labels of 'rain'"):
        sepset.fit(sepset.load(UMBRELLA), frame)


@pytest.mark.parametrize(
    ("name", "cell", "meaning"),
    [
        *(("pet", cell, None) for cell in (None, math.nan, pd.NA, "?", "", " n/a")),
        *(("pet", cell, "yes") for cell in ("YES", " yes ")),
        *(("age", cell, 39) for cell in ("39", 39.0, " 39,0", np.int8(39))),
        *(("age", cell, None) for cell in (None, math.nan, "?")),
    ],
)
def test_every_way_in_reads_a_cell_alike(name, cell, meaning):
    frame = pd.DataFrame({"pet": ["yes", "no", "no"] * 20, "age": np.arange(60) * 1.5})
    classifier = NetworkClassifier("naive").fit(frame, (frame["pet"] == "yes") | (frame["age"] > 50))
    model, row = classifier.model_, pd.DataFrame({"pet": None, "age": None} | {name: [cell]})
    expected = sepset.infer(model, {} if meaning is None else {name: meaning})["target"].values
    hmm = sepset.DynamicModel(model.variables, model.factors)
    for found in (
        sepset.infer(model, {name: cell})["target"].values,
        sepset.JunctionTree(model).score(row, ["target"]).iloc[0, :2].tolist(),
        hmm.filter().update({name: cell})["target"].values,
        hmm.infer({name: [cell]}).filtered("target")[0],
        classifier.predict_proba(row)[0],
    ):
        assert_allclose(found, expected)


def test_an_intervention_or_an_event_is_never_missing():
    asia = sepset.load(ASIA)
    for ask in (asia.do, sepset.infer(asia).probability):
        for cell in (None, "?"):
            with pytest.raises(EvidenceError, match="has no label"):
                ask({"smoker": cell})


@pytest.mark.parametrize(
    "row", ["Total,,,", ",-,-,-", ",,-,", "-,-,-,-", "(n),,,", "Total (n=1),,,", "Grand total:,,,"]
)
@pytest.mark.parametrize("at", range(3))
def test_totals_and_units_are_no_cases_wherever_they_are(run, saved, row, at):
    rows = ["1,yes,no,no", "2,-,-,-"]
    text = "\n".join(["id,smoker,xray,asia", *rows[:at], row, *rows[at:]])
    scored = sepset.JunctionTree(sepset.load(ASIA)).score(pd.read_csv(io.StringIO(text)))
    for statuses in (run("score", ASIA, saved(text)).column("status"), scored["status"]):
        assert [status != "ok" for status in statuses] == [each == at for each in range(3)]


def test_a_named_encoding_is_obeyed(run, tmp_path):
    (path := tmp_path / "m.bif").write_bytes(Path(ASIA).read_text().replace("yes", "茅").encode("gbk"))
    assert sepset.load(path, encoding="gbk").variables["smoker"] == ("茅", "no")
    (path := tmp_path / "cases.csv").write_bytes("name,smoker\n茅,yes\n".encode("gbk"))
    assert run("score", ASIA, path, "--encoding", "gbk").column("name") == ["茅"]


def test_a_factor_is_made_from_its_own_frame(tmp_path):
    variables = {"rash": ["TRUE", "FALSE"], "dose": ["1", "2", "high"], "value": 2}
    table = Model(variables, [Factor(list(variables), np.arange(12).reshape(2, 3, 2))]).factors[0]
    table.to_frame().to_excel(tmp_path / "table.xlsx", index=False)
    retyped = pd.read_excel(tmp_path / "table.xlsx", engine="openpyxl")
    assert retyped["rash"].dtype == bool
    for frame in (
        *map(table.to_frame, ("pandas", "polars", "pyarrow")),
        retyped[::-1],
        pl.DataFrame(table.to_frame()).reverse(),
    ):
        assert Model(variables, [Factor(table.scope, frame)]).factors[0].to_dict() == table.to_dict()
    for rows in (4, retyped["dose"] == "high"):
        misspelt = retyped.copy()
        misspelt.loc[rows, "dose"] = "hihg"
        with pytest.raises(sepset.ModelError, match="'hihg'"):
            Model(variables, [Factor(table.scope, misspelt)])


@pytest.mark.parametrize(
    "text",
    [
        "Survey of patients, May 2026\na,b\nx,p\ny,q\nx,q\ny,p\n",
        "a,b,\nx,p,u\ny,q,v\nx,q,u\ny,p,u\n",
        "Survey,,May 2026\na,b,notes\nx,p,\ny,q,\nx,q,\ny,p,\n",
    ],
)
def test_learn_finds_the_header_under_a_wide_title_or_with_a_heading_missing(saved, learned, text):
    assert dict(learned(saved(text)).variables) == {"a": ("x", "y"), "b": ("p", "q")}


def test_a_header_in_doubt_is_refused_until_its_line_is_given(run, saved, learned, tmp_path):
    path = saved("Ward,North\n\na,b\nx,p\ny,q\nx,q\ny,p\n")
    assert "line 3: may be the header" in run("learn", path, "-o", tmp_path / "m.json").err
    assert list(learned(path, "--header", 3).variables) == ["a", "b"]
    assert learned(path, "--header", 1).variables["Ward"] == ("a", "x", "y")


def test_decimal_commas_are_not_taken_for_separators(saved, learned):
    rows = "69,5;b\n60,9;b\n81,7;a\n"
    assert learned(saved(f"Weight, kg;Group\n{rows}")).variables["Weight, kg"] == (60.9, 69.5, 81.7)
    assert learned(saved(rows), "--names", "w,g").variables["w"] == (60.9, 69.5, 81.7)


def test_headings_merged_over_two_rows_are_one_header(learned, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "cases.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, text in ("B1:C1", "Survey"), ("A2:A3", "a"), ("B2:C2", "Tests"):
            sheet.merge_range(cells, text)
        for at, row in enumerate([["b", "c"], *[["p", "q"], ["q", "p"]] * 2], 2):
            sheet.write_row(at, 1, row)
        sheet.write_column(3, 0, [*"xxyy"])
    assert dict(learned(path).variables) == {"a": ("x", "y"), "b": ("p", "q"), "c": ("p", "q")}


def test_a_typed_number_in_a_workbook_is_never_in_thousands(run, tmp_path):
    pd.DataFrame({"income": [61.125, "1.250.000"]}).to_excel(path := tmp_path / "cases.xlsx", index=False)
    for options in ([], ["--decimal", ","]):
        assert run("score", INCOME, path, "-t", "default", *options).numbers("P(default=yes)") == [0.9, 0.1]


@pytest.mark.parametrize(
    "cells", [["950", "61.000", "2.500", "1.250.000"], ["950", "61,000", "2,500", "1,250,000"]]
)
def test_the_classifier_keeps_the_decimal_mark_of_its_training_rows(cells):
    frame, classes = pd.DataFrame({"x": cells * 10}), [0, 1, 0, 1] * 10
    assert NetworkClassifier().fit(frame, classes).predict(frame[1:2]).tolist() == [1]


def test_learn_refuses_a_row_that_adds_up_the_others():
    with pytest.raises(EvidenceError, match=r"row 5 .*seems to be a total"):
        sepset.learn(pd.DataFrame({"g": ["a", "a", "Subtotal", "b", "b", "Total"], "n": [1, 2, 3, 1, 2, 6]}))


def test_the_order_of_steps_is_checked_past_odd_cells_in_the_index_and_after_sorting():
    hmm, days, seen = sepset.load(UMBRELLA), pd.read_csv("examples/days.csv"), ["yes", "no", "no"]
    timed = {"date": ["2026-01-01", "2026-01-01", "2026-01-02"], "time": ["10:00", "11:00", "09:00"]}
    for frame, options in (
        (days.set_index(["office", "day"]), {}),
        (pd.DataFrame({"umbrella": seen}, pd.period_range("2026", periods=3, freq="Q")[::-1]), {}),
        (pd.DataFrame({"umbrella": seen, "on": ["2026-01-03", "unknown", "2026-01-01"]}), {}),
        (pd.DataFrame({"umbrella": seen} | timed), {"time": "time"}),
    ):
        with pytest.raises(EvidenceError, match="repeats or goes back"):
            hmm.infer(frame, **options)


def test_imputed_parquet_keeps_its_types_in_batches_with_only_gaps(run, saved, tmp_path, monkeypatch):
    use_small_batches(monkeypatch, 8)
    model = Model({"ill": ["true", "false"], "n": 2}, [Factor(["ill"], [2, 1])])
    pl.DataFrame({"ill": [False] * 2 + [None] * 4, "n": 0}).write_parquet(path := tmp_path / "in.parquet")
    assert run("impute", saved(model), path, "-o", tmp_path / "out.parquet").status == 0
    assert pl.read_parquet(tmp_path / "out.parquet")["ill"].to_list() == [False] * 2 + [True] * 4


@pytest.mark.parametrize("frame", [partial(pd.DataFrame, dtype=object), pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("space", [" ", "\t", "\N{NO-BREAK SPACE}", "\N{THIN SPACE}"])
def test_every_library_sees_a_decimal_comma_beside_any_space(frame, space):
    model = sepset.learn(frame({"x": [f"0,5{space}", "1,250", "1,250"]}), cuts={"x": [1, 2]}, prior=0)
    assert model.table("x").values.tolist() == pytest.approx([1 / 3, 2 / 3, 0])
