"""Every row of a saved table is scored under its own headings, reported, or a title."""

import csv
import io
import random
import re
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from table_commands import notes, use_small_batches  # noqa: F401

import sepset

ASIA, SAMPLES = "examples/asia.bif", Path(__file__).parent / "samples"
HEADER = ["id", "smoker", "xray", "dyspnoea", "note"]
NOTES = [
    "",
    "ok",
    "a, b; c",
    'the "big" one',
    "two\nlines",
    "  indented",
    "cancer",
    "Zoë",
    "5' 2\"",
    "x\ty|z",
]
BOTH, SMOKER_ONLY, XRAY_ONLY = 0.645991, 0.1, 0.142286


@pytest.fixture
def attempt(command, tmp_path):
    """The exit status, the rows written and standard error. Text is first saved as a file."""

    def attempt(cases, *options, model=ASIA, target="cancer"):
        if isinstance(cases, str):
            (path := tmp_path / "cases.csv").write_bytes(cases.encode())
            cases = path
        code, out, err = command("score", model, cases, "-t", target, *options)
        return code, list(csv.DictReader(io.StringIO(out))), err

    return attempt


@pytest.fixture
def chances(attempt):
    def chances(*arguments):
        status, rows, err = attempt(*arguments)
        assert (status, err) == (0, "")
        return pytest.approx([float(row["P(cancer=yes)"]) for row in rows], abs=1e-6)

    return chances


@pytest.fixture
def refusal(attempt):
    def refusal(*arguments):
        status, _, err = attempt(*arguments)
        assert (status, err.count("\n")) == (2, 1)
        return err

    return refusal


@pytest.fixture
def workbook(tmp_path):
    def workbook(*sheets, finish=lambda book: None):
        with xlsxwriter.Workbook(path := tmp_path / "cases.xlsx") as book:
            for rows in sheets:
                sheet = book.add_worksheet()
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
            finish(book)
        return path

    return workbook


def laid_out(chance, cases):
    """Rows with titles, blanks and further headers, and whether all headers are the same."""
    order = chance.sample(HEADER, len(HEADER))
    titles = [["Clinic"], ["Smoker", "and other findings"], ["Target", "cancer"], ["Week", "12"], []]
    rows, is_regular = [*chance.sample(titles, chance.randrange(4)), order], True
    for case in cases:
        rows.append([case.get(name, "x") for name in order])
        if (draw := chance.random()) < 0.15:
            rows.append([chance.choice([name, name.upper()]) for name in order])
        elif draw < 0.2:
            order, is_regular = chance.sample([*HEADER, "site"], 6), False
            rows.append(order)
        elif draw < 0.25:
            order, is_regular = chance.sample(HEADER, 5), False
            rows.append(order)
        elif draw < 0.35:
            rows.append(chance.choice([[], [""] * len(order)]))
    return rows, is_regular


def merge_equal_neighbours(sheet, rows):
    for column in range(len(HEADER)):
        cells, top = [row[column] if column < len(row) else "" for row in rows], 0
        for at in range(1, len(rows) + 1):
            if at == len(rows) or cells[at] != cells[top]:
                if at - top > 1 and cells[top]:
                    sheet.merge_range(top, column, at - 1, column, cells[top])
                top = at


def saved_as_text(chance, rows):
    """Rows as text, and whether it has one separator. Each header may start a file that has its own."""
    text, delimiters, under_headers, is_joined = io.StringIO(), [], set(), chance.random() < 0.4
    style = {
        "quoting": chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": chance.choice(["\n", "\r\n"]),
    }
    for row in rows:
        if not delimiters or (is_joined and "id" in map(str.lower, row)):
            delimiters.append(chance.choice(",;\t|"))
        csv.writer(text, delimiter=delimiters[-1], **style).writerow(row)
        if "id" in map(str.lower, row):
            under_headers.add(delimiters[-1])
    return text.getvalue(), len(under_headers) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(150), 375, 412])
def test_a_table_saved_in_any_way_gives_the_clean_result_or_a_refusal(
    attempt, workbook, tmp_path, monkeypatch, seed
):
    chance, model = random.Random(seed), sepset.load(ASIA)
    cases = [
        {name: chance.choice(["yes", "no", "yes", "no", "", "pending"]) for name in HEADER[1:4]}
        | {"id": f"P{at}", "note": chance.choice(NOTES)}
        for at in range(chance.randrange(1, 9))
    ]
    rows, is_regular = laid_out(chance, cases)
    use_small_batches(monkeypatch, chance.choice([20, 1000]))
    if seed % 3 == 0:
        path = workbook(rows, finish=lambda book: merge_equal_neighbours(book.worksheets()[0], rows))
    else:
        text, has_one_separator = saved_as_text(chance, rows)
        is_regular &= has_one_separator
        encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16"])
        (path := tmp_path / "cases.txt").write_bytes(text.encode(encoding))
    status, found, err = attempt(path)
    if not is_regular and status == 2:
        assert re.search(r"(line|row) \d+: (looks like a|a quotation mark)", err)
        return
    if not is_regular and status == 1:  # The rows under another separator are faulted, and no others.
        by_id = {case["id"]: case for case in cases}
        found = [row for row in found if row["status"] == "ok"]
        cases, status = [by_id[row["id"]] for row in found], 0
    assert [(row["id"], row["note"]) for row in found] == [(case["id"], case["note"]) for case in cases]
    assert status == any("pending" in case.values() for case in cases)
    for row, case in zip(found, cases, strict=True):
        if "pending" in case.values():
            assert row["status"].startswith("unknown label 'pending'")
        else:
            expected = sepset.infer(model, {name: case[name] for name in HEADER[1:4] if case[name]})
            assert float(row["P(cancer=yes)"]) == pytest.approx(expected["cancer"]["yes"])


@pytest.mark.parametrize("again", ["id,smoker,xray", "\ufeffID,Smoker,X-ray,"])
@pytest.mark.parametrize("first", ["yes,pending", "Y,Y"])
def test_joined_files_keep_every_row(attempt, first, again):
    status, rows, _ = attempt(f"id,smoker,xray\n1,{first}\n2,no,yes\n{again}\n3,no,no\n")
    assert status == 1
    assert [(row["id"], row["status"] == "ok") for row in rows] == [("1", False), ("2", True), ("3", True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,smoker\n1,yes\nid,smoker,xray\n2,no,no\n", "line 3: looks like a header"),
        ("id,smoker,xray\n1,yes,no\nid,xray,smoker\n2,no,yes\n", "line 3: looks like a header"),
        ("id,smoker,xray\n1,yes,no\nid,xray\n2,no\n", "line 3: looks like a header"),
        ("id,smoker\n1,yes\ncase,xray,dyspnoea\n2,no,no\n", "line 3: looks like a header"),
        ("1,yes,no\nid,smoker,xray\n2,no,yes\n", "line 1: looks like a case"),
        ("1,Y,N\n2,N,N\nid,smoker,xray\n3,no,no\n", "line 1: looks like a case"),
        ("id,cancer\n1,yes\n", "no column is evidence"),
    ],
)
def test_rows_whose_headings_are_in_doubt_are_refused(refusal, text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    "title",
    [
        "Clinic,,\n,,",
        "Exported:,2026-01-31\nBy:,Ann\nWard:,B\nChecked:,yes",
        "Exported,2026-01-31\nWeek,12\nYear,2026\nSite,Leeds",
        "Chest clinic, Leeds, 2026\nAll patients, by date, with notes",
        "Chest clinic; Leeds; March 3, 2026",
        "2026 report\nPatient,History,Tests",
    ],
)
@pytest.mark.parametrize("table", ["id,smoker\n1,yes\n", "id;smoker;xray\n1;yes;\n2;yes;\n"])
def test_real_titles_are_skipped(chances, title, table):
    assert chances(f"{title}\n{table}") == [SMOKER_ONLY] * (table.count("\n") - 1)


@pytest.mark.parametrize("rest", ["id;smoker;xray\n3;no;no", "pid,scan,smokes", "xray|smoker\nno|no"])
def test_rows_that_do_not_fit_the_header_are_not_scored(attempt, rest):
    status, rows, _ = attempt(f"id,smoker,xray\n1,yes,no\n{rest}\n")
    assert (status, [row["id"] for row in rows if row["status"] == "ok"]) == (1, ["1"])


@pytest.mark.parametrize(
    "bad", ["2,Y,N", "P2,ex-smoker,pending", "lost,pending,pending", "Total,3,4", ",ex,lost"]
)
def test_a_bad_row_costs_no_other(attempt, bad):
    _, rows, _ = attempt(f"id,smoker,xray\n1,yes,no\n{bad}\n3,yes,no\n")
    assert [row["status"] == "ok" for row in rows] == [True, False, True]


@pytest.mark.parametrize(
    "text",
    [
        'smoker,address\nyes,"1 High St\nLeeds, UK"\n',
        'address,smoker\n"Flat 2\n12, High St\nLeeds",yes\n',
        'id,smoker,address\n1,yes,"1 High St\nLeeds, Yorkshire, UK"\n',
    ],
)
def test_an_address_may_take_several_lines(chances, text):
    assert chances(text) == [SMOKER_ONLY]


@pytest.mark.parametrize(
    "text",
    [
        'smoker,note\nyes,"see scan\nno,tall"\n',
        'smoker,note\nyes,"see scan\nY,tall"\n',
        'name,smoker\n"Ann,yes\nBob",no\n',
        'id,smoker,note\n1,yes,"see scan\n2,pending,tall"\n',
        'id,smoker,note\n1,yes,"see scan\n2,,"\n',
    ],
)
def test_swallowed_rows_are_reported(attempt, text):
    assert "swallowed" in attempt(text)[1][0]["status"]


@pytest.mark.parametrize(
    ("column", "names", "is_matched"),
    [
        ("IL-6", ["IL_6"], True),
        ("CA-125", ["CA_125"], True),
        ("IL6", ["IL-6"], True),
        ("COVID-19", ["covid_19"], True),
        ("5-HT", ["5_HT"], True),
        ("t-1", ["t1"], False),
        ("rain_t-1", ["rain_t_1"], False),
        ("lag-1", ["lag+1"], False),
        ("lag-1", ["lag1"], False),
        ("day -1", ["day1"], False),
        ("CD4-CD8", ["CD4_CD8"], False),
        ("day1", ["day-1", "day+1"], False),
        ("day-1", ["day-1", "day+1"], True),
    ],
)
def test_a_hyphen_beside_a_digit_parts_words_unless_it_may_be_a_sign(
    attempt, tmp_path, column, names, is_matched
):
    variables = {name: ["yes", "no"] for name in [*names, "b"]}
    sepset.save(sepset.Model(variables, []), model := tmp_path / "model.json")
    assert attempt(f"{column}\nyes\n", model=model, target="b")[0] == (0 if is_matched else 2)


def test_headers_of_numbers_are_told_from_cases(attempt):
    options = {"model": "examples/student.uai", "target": "0"}
    assert len(attempt("1,7\n1,1\n0,1\n1,7\n1,0\n", **options)[1]) == 3
    assert "line 3, column '1': unknown label '7'" in attempt("1,7\n1,1\n7,1\n1,0\n", **options)[2]


def test_a_row_that_equals_the_header_is_a_case_where_it_spells_labels(attempt, tmp_path):
    sepset.save(sepset.Model({"rain": ["rain", "dry"], "b": 2}, []), model := tmp_path / "model.json")
    _, rows, _ = attempt("id,rain\n1,rain\nid,rain\n2,dry\n", model=model, target="b")
    assert [row["id"] for row in rows] == ["1", "id", "2"]


def test_a_header_may_take_two_rows(chances, workbook):
    def merge(book):
        for cells, text in ("A1:A2", "id"), ("B1:B2", "smoker"), ("C1:D1", "Tests"):
            book.worksheets()[0].merge_range(cells, text)

    rows = [["id", "smoker", "Tests", ""], ["", "", "xray", "dyspnoea"], ["1", "yes", "yes", ""]]
    assert chances(workbook(rows, finish=merge)) == [BOTH]
    assert chances("\n".join(map(",".join, rows))) == [BOTH]
    assert chances("id,smoker,xray,dyspnoea\n1,yes,yes,\n") == [BOTH]


@pytest.mark.parametrize("later", ["ok", '"a, b"'])
@pytest.mark.parametrize("note", ['"see scan', '"Bob" Smith'])
def test_a_stray_quotation_mark_is_refused_with_its_line(refusal, note, later):
    assert "line 2: a quotation mark" in refusal(f"id,smoker,xray,note\n1,yes,yes,{note}\n3,no,no,{later}\n")


def test_the_columns_and_the_title_are_told(chances, notes):  # noqa: F811
    assert chances("Clinic\nid,smokes,xray\n1,Y,yes\n") == [0.488711]
    assert notes[0].endswith("line 2, and what is above it is a title")
    assert notes[1:] == ["evidence columns: 'xray'; not evidence: 'id', 'smokes'"]


def test_carried_text_is_unchanged(attempt):
    names = ["5' 2\"", "  indented ", "007", 'a "b" c']
    _, rows, _ = attempt("name\tsmoker\n" + "".join(f"{name}\tyes\n" for name in names))
    assert [row["name"] for row in rows] == names


def test_an_encoding_is_assumed_aloud_or_given(attempt, tmp_path):
    (path := tmp_path / "cases.csv").write_bytes("name,smoker\nŁukasz,yes\n".encode("cp1250"))
    with pytest.raises(UserWarning, match="Windows-1252 was assumed"):
        attempt(path)
    assert attempt(path, "--encoding", "cp1250")[1][0]["name"] == "Łukasz"


def test_merged_cells_and_odd_styles(chances):
    assert (
        chances(SAMPLES / "merged_index.xlsx")
        == chances("smoker,xray\nno,no\nno,yes\nyes,no\nyes,yes\n").expected
    )
    assert chances(SAMPLES / "odd_style.xlsx") == [BOTH, SMOKER_ONLY, 0.055]


def test_a_formula_needs_a_saved_value(refusal, chances, workbook):
    assert "cell C2 of 'Sheet' has no saved value" in refusal(SAMPLES / "formula.xlsx")
    path = workbook([["=TODAY()"], ["smoker", "twice"], ["yes", "=2*2"]], [["=1+1"]])
    assert "cell B3 of 'Sheet1' has no saved value" in refusal(path)
    assert chances(path, "--ignore", "twice") == [SMOKER_ONLY]
    path = workbook(
        [["smoker"]], finish=lambda book: book.worksheets()[0].write_formula("A2", "=B1", None, "yes")
    )
    assert chances(path) == [SMOKER_ONLY]


@pytest.mark.parametrize("other", [[["id", "smoker"], [2, "no"]], [[2, "no", "no"]]])
def test_cases_on_two_sheets_are_refused(refusal, chances, workbook, other):
    cases = [["id", "smoker", "xray"], [1, "yes", "yes"]]
    assert "'Sheet1', 'Sheet2' all hold cases; choose one with --sheet" in refusal(workbook(cases, other))
    assert chances(workbook([["name", "meaning"], ["smoker", "Smokes"], ["xray", "Scan"]], cases)) == [BOTH]


def test_numbers_in_a_workbook_are_carried_and_matched_by_value(attempt, workbook, tmp_path):
    shown = [(42, "00000"), (1234567890123450000, "0"), (1234, r"000\-000"), (2.5, "0.00"), (2.125, "0.0")]

    def fill(book):
        for at, (number, style) in enumerate(shown, 1):
            book.worksheets()[0].write(at, 0, number, book.add_format({"num_format": style}))
            book.worksheets()[0].write(at, 1, 0.5, book.add_format({"num_format": "0.000"}))

    sepset.save(sepset.Model({"dose": ["0.50", "1"], "b": 2}, []), model := tmp_path / "model.json")
    status, rows, _ = attempt(workbook([["id", "dose"]], finish=fill), model=model, target="b")
    assert (status, [row["id"] for row in rows]) == (
        0,
        ["42", "1234567890123450000", "1234", "2.5", "2.125"],
    )


@pytest.mark.skipif(not hasattr(pl, "Extension"), reason="older Polars cannot read pandas periods")
def test_a_partitioned_parquet_folder(attempt, refusal, tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=3, freq="M"), "xray": "yes"})
    frame = frame.assign(band=pd.interval_range(0, 3), smoker=["no", "yes", "yes"], site=["007", "a b", None])
    frame.to_parquet(folder := tmp_path / "cases", partition_cols=["smoker", "site"])
    (folder / "_SUCCESS").touch()
    rows = sorted(attempt(folder)[1], key=lambda row: row["month"])
    assert [(row["month"], row["band"], row["site"]) for row in rows] == [
        ("2020-01", "(0, 1]", "007"),
        ("2020-02", "(1, 2]", "a b"),
        ("2020-03", "(2, 3]", ""),
    ]
    assert [float(row["P(cancer=yes)"]) for row in rows] == pytest.approx([XRAY_ONLY, BOTH, BOTH], abs=1e-6)
    assert "in the input folder" in refusal(folder, "-o", folder / "out.parquet")


@pytest.mark.parametrize("write", ["write_csv", "write_parquet"])
def test_batches_shrink_for_a_target_with_many_labels(attempt, tmp_path, monkeypatch, write):
    sepset.save(sepset.Model({"a": 2, "b": 2000}, []), model := tmp_path / "model.json")
    getattr(pl.DataFrame({"a": [0] * 2000}), write)(path := tmp_path / f"cases.{write[6:]}")
    sizes = []
    monkeypatch.setattr(
        "sepset.cli.commands.score.write_frames", lambda frames, _: sizes.extend(map(len, frames))
    )
    attempt(path, "--memory", "40MB", model=model, target="b")
    assert sum(sizes) == 2000
    assert max(sizes) * 2000 * 100 < 40e6


def test_denoise_keeps_its_input(run, tmp_path):
    (picture := tmp_path / "x.png").write_bytes(b"pixels")
    assert "is the input too" in run("denoise", picture, "-o", picture, status=2)
    assert picture.read_bytes() == b"pixels"


@pytest.mark.parametrize("units", ["days,-", "(days),", "#,n/a"])
def test_a_row_of_units_is_not_a_case(attempt, units):
    status, rows, _ = attempt(f"day,xray\n{units}\n1,yes\n2,\n3,no\n")
    assert (status, "units" in rows[0]["status"]) == (1, True)
    assert [row["status"] for row in rows[1:]] == ["ok"] * 3


@pytest.mark.parametrize("first", ["new,yes", "7,", "NA,"])
def test_a_first_case_is_not_taken_for_units(attempt, first):
    assert attempt(f"day,xray\n{first}\n1,yes\n2,\n3,no\n")[0] == 0


@pytest.mark.parametrize("units", ["years,kg,y/n", "years,kg,", "(y),(kg),-"])
@pytest.mark.parametrize("count", [4, 60])
def test_units_are_not_learned_as_a_header_or_a_case(command, tmp_path, units, count):
    rows = "".join(f"{20 + at},{50 + at % 29}.5,{'yes' if at % 3 else 'no'}\n" for at in range(count))
    (tmp_path / "t.csv").write_text(f"age,weight,ill\n{units}\n{rows}")
    status, _, err = command("learn", tmp_path / "t.csv", "-o", tmp_path / "m.json")
    assert (status, "line 2: may be the header, or hold units" in err) == (2, True)


def test_the_word_none_is_an_answer_and_not_a_gap(attempt):
    _, rows, _ = attempt("id,smoker\n1,none\n2,None\n")
    assert ("unknown label 'none'" in rows[0]["status"], rows[1]["status"]) == (True, "ok")
