"""Scoring and sampling on the command line, with files as people save them."""

import csv
import gzip
import io
import subprocess
import sys

import polars as pl
import pytest
import xlsxwriter
from table_commands import notes, use_small_batches  # noqa: F401

import sepset

ASIA = "examples/asia.bif"
CLEAN = 'id,smoker,xray,note\n1,yes,no,Zoë\n2,,yes,\n3,no,NA,"a, ""b"""\n'
ROWS = list(csv.reader(io.StringIO(CLEAN)))


def delimited(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.fixture
def score(run, tmp_path):
    def score(content, *options, name="cases.csv", status=0):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run("score", ASIA, tmp_path / name, "-t", "cancer", *options, status=status)

    return score


def test_scores_match_single_queries(score):
    header, *rows = csv.reader(io.StringIO(score(CLEAN)))
    assert header == ["id", "note", "P(cancer=yes)", "P(cancer=no)", "log_evidence", "status"]
    findings = [{"smoker": "yes", "xray": "no"}, {"xray": "yes"}, {"smoker": "no"}]
    for row, given, evidence in zip(rows, ROWS[1:], findings, strict=True):
        posterior = sepset.infer(sepset.load(ASIA), evidence)
        assert [row[0], row[1], row[-1]] == [given[0], given[3], "ok"]
        assert list(map(float, row[2:5])) == pytest.approx(
            [*posterior["cancer"].values, posterior.log_evidence], rel=1e-12
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        delimited(ROWS, ";"),
        delimited(ROWS, "\t").encode("utf-16"),
        delimited(ROWS, "|"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
        "sep=;\n" + delimited(ROWS, ";"),
        "Asia\n" + CLEAN,
        '"Clinic" export, xray, smoker\n' + CLEAN.replace(",yes,", ',"yes",'),
        "Smoker, and other findings\n\n" + CLEAN,
        delimited([["", "Clinic, 2026", "", "", "", ""], *(["", *row, ""] for row in ROWS)], ";"),
        CLEAN.replace("smoker,xray", " Smoker , X-Ray").replace(",yes,", ", YES ,"),
        CLEAN.replace(",", ", ").replace("a,  ", "a, "),
        CLEAN.replace("yes,\n", "yes\n").rstrip(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_result(score, content):
    assert score(content) == score(CLEAN)


def test_workbooks_and_parquet(score, tmp_path):
    def save(*sheets):
        with xlsxwriter.Workbook(tmp_path / "cases.xlsx") as book:
            book.add_worksheet("Read me").write(0, 0, "Nothing here")
            for name in sheets:
                sheet = book.add_worksheet(name)
                for at, row in enumerate([["Clinic"], [], *ROWS]):
                    sheet.write_row(at + 1, 1, [int(cell) if cell.isdigit() else cell for cell in row])

    expected = score(CLEAN)
    save("May")
    assert score(None, name="cases.xlsx") == expected
    save("May", "June")
    assert "choose one with --sheet" in score(None, name="cases.xlsx", status=2)
    assert score(None, "--sheet", "June", name="cases.xlsx") == expected
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "cases.parquet")
    assert score(None, name="cases.parquet") == expected
    for name, read in (
        ("out.parquet", pl.read_parquet),
        ("out.tsv", lambda path: pl.read_csv(path, separator="\t")),
    ):
        score(None, "-o", tmp_path / name, name="cases.parquet")
        assert read(tmp_path / name).equals(pl.read_csv(expected.encode()))


def test_a_case_with_nothing_observed_keeps_its_place_where_no_column_identifies_it(score, notes):  # noqa: F811
    for content in ("smoker,xray\nyes,\n,\n\nno,\n\n", "Cancer\nsmoker\nyes\n\nno\n"):
        assert pl.read_csv(score(content).encode())["P(cancer=yes)"].to_list() == pytest.approx(
            [0.1, 0.055, 0.01]
        )
    assert score("smoker,xray\nyes,\n,\n,\n").count("\n") == 2
    assert any(note.startswith("left out 2 empty rows") for note in notes)
    assert score("smoker,xray\n").count("\n") == 1


def test_numbers_as_names_are_not_mistaken_for_cases(run, tmp_path):
    (tmp_path / "cases.csv").write_text("id,5,7\n2,0,1\n3,1,0\n")
    assert pl.read_csv(run("score", "examples/student.uai", tmp_path / "cases.csv").encode())[
        "id"
    ].to_list() == [2, 3]


def test_notes_that_name_variables_are_not_mistaken_for_the_header(score):
    found = pl.read_csv(score("^id$,smoker,first,second\n1,yes,cancer,bronchitis\n2,no,,\n").encode())
    assert found["P(cancer=yes)"].to_list() == pytest.approx([0.1, 0.01])


@pytest.mark.parametrize("rest", ['2,x,yes\n3,",yes\n4,y,no\n', '2,x,yes\n3,5"\n'])
def test_rows_that_a_stray_quotation_mark_swallows_are_reported(score, tmp_path, rest):
    score('id,note,smoker\n0,x,no\n1,",no\n' + rest, "-o", tmp_path / "out.csv", status=1)
    assert "swallowed the next 2 lines" in pl.read_csv(tmp_path / "out.csv")["status"][1]


@pytest.mark.slow
def test_gzipped_and_piped_cases(score):
    assert score(gzip.compress(CLEAN.encode()), name="cases.csv.gz") == score(CLEAN)
    if sys.platform != "win32":
        command = [sys.executable, "-m", "sepset", "score", ASIA, "/dev/stdin", "-t", "cancer"]
        assert subprocess.run(command, input=CLEAN, capture_output=True, text=True).stdout == score(CLEAN)


def test_a_workbook_keeps_its_numbers_and_shows_its_errors(score, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "cases.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["size", 1e-12, 0.1234567890123])
        sheet.write_column(0, 1, ["smoker", "yes"])
        sheet.write_formula(2, 1, "=1/0", value="#DIV/0!")
    score(None, "-o", tmp_path / "out.csv", name="cases.xlsx", status=1)
    found = pl.read_csv(tmp_path / "out.csv")
    assert found["size"].to_list() == [1e-12, 0.1234567890123]
    assert found["status"][1].startswith("unknown label '#DIV/0!'")


def test_batches_join_up(score, tmp_path, monkeypatch):
    content = (
        "id,smoker,note\n"
        + "".join(f'{at},{"yes" if at % 3 else "no"},"two\nlines"\n' for at in range(3000))
        + "x,no,é\n"
    )
    use_small_batches(monkeypatch, 700)
    monkeypatch.setattr("sepset.formats.source._PIECE_BYTES", 1000)
    score(content.encode("cp1252"), "--encoding", "cp1252", "-o", tmp_path / "out.parquet")
    found = pl.read_parquet(tmp_path / "out.parquet")
    assert found["P(cancer=yes)"].to_list() == pytest.approx([0.01, 0.1, 0.1] * 1000 + [0.01])
    assert found["note"].to_list() == ["two\nlines"] * 3000 + ["é"]


def test_bad_rows_are_counted_and_the_rest_are_written(score, tmp_path):
    content = "id,tuberculosis,either\n1,yes,no\n2,perhaps,\n3,no,no,extra\n4,no,no\nSource: clinic\n"
    assert "4 of 5 rows were not scored" in score(content, "-o", tmp_path / "out.csv", status=1)
    found = pl.read_csv(tmp_path / "out.csv")
    assert [status[:13] for status in found["status"]] == [
        "impossible ev",
        "unknown label",
        "the row has a",
        "ok",
        "the row is a ",
    ]
    assert found["P(cancer=no)"].to_list() == [None, None, None, 1, None]


def test_text_never_opens_as_a_formula(score):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "\t=x", "-5", "-1.5e3", "+3", "-0,5", "a=b"]
    header, *rows = csv.reader(
        io.StringIO(score(delimited([["smoker", "=note"], *(["yes", cell] for cell in cells)], ",")))
    )
    assert header[0] == "'=note"
    assert [row[0] for row in rows] == [f"'{cell}" for cell in cells[:5]] + cells[5:]
    assert rows[0][3].startswith("-0.69")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "is empty"),
        (b"\x81\x00\xff\x8d", ["--encoding", "cp1252"], "is not text"),
        ("a,b\n1,2\n", [], "no column is a variable"),
        ("xray,smokes\nno,yes\n", [], "'smokes' is no variable, but it looks like 'smoker'"),
        ("xray,xray\nno,yes\n", [], "two columns named 'xray'"),
        ("xray,smokes\n" + "no,\n" * 3000 + "no,yes\n", [], "looks like 'smoker'"),
        ("xray,smoking\nno,yes\nno,unknown\nno,no\n", [], "looks like 'smoker'"),
        (CLEAN, ["--column", "note"], "COLUMN=VAR"),
        (CLEAN, ["-t", "nose"], "no variable 'nose'"),
    ],
)
def test_a_failure_names_the_cause_and_leaves_the_old_output(
    score, tmp_path, monkeypatch, content, options, message
):
    use_small_batches(monkeypatch, 700)
    (tmp_path / "out.csv").write_text("good")
    assert message in score(content, *options, "-o", tmp_path / "out.csv", status=2)
    assert (tmp_path / "out.csv").read_text() == "good"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cases.csv", "out.csv"]


def test_other_failures(score, tmp_path):
    assert "would be lost" in score(CLEAN, "-o", tmp_path / "cases.csv", status=2)
    assert "must end in" in score(CLEAN, "-o", tmp_path / "out.xlsx", status=2)
    for name in ("cases.xlsx", "cases.parquet"):
        assert "cannot be read" in score(CLEAN, name=name, status=2)
    assert "cannot be read" in score(None, name="none.csv", status=2)


def test_columns_can_be_mapped_and_ignored(score):
    found = score("smokes,xray\nyes,no\n", "--column", "smokes=smoker", "--ignore", "xray")
    assert pl.read_csv(found.encode()).row(0)[:2] == ("no", pytest.approx(0.1))


def test_samples_are_labels_and_can_be_scored(run, tmp_path):
    run("sample", ASIA, "-n", "50", "--seed", "1", "-e", "xray=yes", "-o", tmp_path / "samples.tsv")
    expected = sepset.infer(sepset.load(ASIA), {"xray": "yes"}).sample(50, seed=1).to_frame("polars")
    assert pl.read_csv(tmp_path / "samples.tsv", separator="\t").rows() == expected.rows()
    assert run("score", ASIA, tmp_path / "samples.tsv").count(",ok\n") == 50
