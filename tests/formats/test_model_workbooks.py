"""A model goes to a workbook and back, also by way of other programs and careless edits."""

import json
import shutil
import subprocess

import numpy as np
import openpyxl
import pytest

import sepset
from sepset import Factor, FormatError, Gaussian, Model

ODD = ["TRUE", "1", "007", "=A1", "1/2", " x", "_x0041_", "", "é\n"]
ROOTS = [Factor(["a"], [0.7, 0.3]), Factor(["b"], [0.2, 0.3, 0.5])]
EFFECTS = {"a": [[1, 0, 0], [0.2, 0.3, 0.5]], "b": [[1, 0, 0], [0.5, 0.5, 0], [0.1, 0.2, 0.7]]}


def models():
    named = {name: sepset.load(f"examples/{name}") for name in ("asia.bif", "oil.xdsl", "umbrella.json")}
    odd = [Factor(["=a/[b]"], np.full(9, 1 / 9)), Factor(["=a/[b]", "History"], np.eye(9))]
    gates = [
        Factor.noisy_max("c", EFFECTS),
        Factor.noisy_or("d", {"a": 0.8}, leak=0.1),
        Factor.any_of("e", ["a", "d"]),
    ]
    markov = [Factor([0, 1], [[1, 2], [0, 4]]), Factor.from_log([1], [-np.inf, 900]), Factor([], 3)]
    return named | {
        "odd": Model.bayesian({"=a/[b]": ODD, "History": ODD}, odd),
        "gates": Model.bayesian({"a": 2, "b": 3, "c": 3, "d": 2, "e": 2}, [*ROOTS, *gates]),
        "markov": Model({0: [False, True], 1: 2}, markov),
        "real": Model.bayesian(
            {"a": sepset.Intervals([0, 1, 5]), "x": float}, [ROOTS[0], Gaussian(["a"], "x", [-1, 2], 3)]
        ),
        "blank": Model.bayesian({"a": 2, "b": 2}, [Factor.blank(["a"]), Factor.blank(["a", "b"])]),
        "fitted": sepset.learn(sepset.infer(named["asia.bif"]).sample(500, seed=0).to_frame()),
    }


def document(model, folder):
    sepset.save(model, folder / "model.json")
    return json.loads(
        (folder / "model.json").read_text(), parse_float=lambda text: float(f"{float(text):.11g}")
    )


def test_every_kind_of_model_comes_back(tmp_path):
    for name, model in models().items():
        sepset.save(model, tmp_path / "model.xlsx")
        assert document(sepset.load(tmp_path / "model.xlsx"), tmp_path) == document(model, tmp_path), name


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_every_kind_of_model_survives_libreoffice(tmp_path):
    for name, model in (saved := models()).items():
        sepset.save(model, tmp_path / f"{name}.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    options = ["--headless", "--convert-to", "xlsx:Calc MS Excel 2007 XML", "--outdir", tmp_path / "again"]
    subprocess.run(["soffice", profile, *options, *tmp_path.glob("*.xlsx")], check=True, capture_output=True)
    for name, model in saved.items():
        assert document(sepset.load(tmp_path / "again" / f"{name}.xlsx"), tmp_path) == document(
            model, tmp_path
        ), name


def edited(model, path, edit):
    sepset.save(model, path)
    edit(book := openpyxl.load_workbook(path))
    book.save(path)
    return sepset.load(path)


def test_labels_stay_text(tmp_path):
    sepset.save(models()["odd"], tmp_path / "odd.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "odd.xlsx").worksheets[1][3][:4]
    assert [(cell.value, cell.data_type) for cell in cells] == [(label, "s") for label in ODD[:4]]


def test_rows_and_columns_may_be_moved_and_notes_added(tmp_path):
    def edit(book):
        sheet = book["cancer"]
        sheet.delete_rows(3, 3)
        for row in (
            ["Reviewed"],
            [],
            [None, "no", "Smoker", "yes"],
            [None, 0.99, "NO ", 0.01],
            [],
            [None, "0.8", "yes", 0.2, None, "up"],
            [],
            [None, "Source: a survey"],
        ):
            sheet.append(row)
        book.create_sheet("Notes").append(["anything"])

    asia = models()["asia.bif"]
    (row,) = sepset.compare(asia, edited(asia, tmp_path / "asia.xlsx", edit)).rows
    assert (row.variable, row.given, row.distance) == ("cancer", {"smoker": "yes"}, pytest.approx(0.1))


def test_all_mistakes_are_listed_with_their_cells(tmp_path):
    def edit(book):
        book["cancer"]["B4"], book["xray"]["A5"], book["asia"]["B4"], book["smoker"]["A3"] = (
            0.3,
            "nope",
            "most",
            "yse",
        )
        book["dyspnoea"].delete_rows(5)
        del book["either"]

    with pytest.raises(FormatError) as caught:
        edited(models()["asia.bif"], tmp_path / "asia.xlsx", edit)
    for words in (
        "sheet 'cancer', cells B4:C4: the probabilities sum to 1.2",
        "sheet 'xray', cell A5: either has no label 'nope'",
        "sheet 'asia', cell B4: 'most' is not a number",
        "sheet 'smoker', cell A3: the heading 'yse' is not the table's; expected 'yes'",
        "sheet 'dyspnoea', cell A5: the row for",
        "the sheet 'either' is missing",
    ):
        assert words in str(caught.value)


def test_a_blank_table_can_be_filled_in(tmp_path):
    def edit(book):
        book["a"]["A4"], book["a"]["B4"] = 0.25, 0.75

    filled = edited(models()["blank"], tmp_path / "blank.xlsx", edit)
    assert (filled.table("a").values.tolist(), filled.table("b").is_blank) == ([0.25, 0.75], True)


def test_another_workbook_is_refused(tmp_path):
    openpyxl.Workbook().save(tmp_path / "cases.xlsx")
    with pytest.raises(FormatError, match="not a model that sepset saved"):
        sepset.load(tmp_path / "cases.xlsx")


@pytest.mark.parametrize(
    ("name", "sheet", "cell", "value", "message"),
    [
        ("markov", "1", "B5", None, "cell B5: is empty"),
        ("blank", "a", "A4", "=1/3", "cell A4: is a formula with no saved value"),
        ("asia.bif", "smoker", "A4", 0.49, "sum to 0.99"),
        ("real", "x", "C4", 0, "cell C4: a standard deviation"),
    ],
)
def test_no_slip_passes_in_silence(name, sheet, cell, value, message, tmp_path):
    with pytest.raises(FormatError, match=message):
        edited(models()[name], tmp_path / "model.xlsx", lambda book: book[sheet].__setitem__(cell, value))
