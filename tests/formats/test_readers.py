"""BIF and UAI as people and programs write them, and damaged."""

import gzip
import json
import warnings

import numpy as np
import pytest
from public_data import files

import sepset

HEAD = """network n { }
variable A { type discrete [2] { a0, a1 }; }
variable B { type discrete [3] { <5, >=7.5, né }; }
variable C { type discrete [2] { 0, None }; }
probability (A) { table 0.25, 0.75; }
probability (B) { default 0.5 0.25 0.25; }
"""
FIRST = [0.1, 0.2, 0.3, 0.4, 0.6, 0.7]
ROWS = (
    "(a1, né) .7 .3; (a0, <5) .1 .9;\n(a1, <5) .4 .6; (a0, >=7.5) .2 .8;\n(a1, >=7.5) .6 .4; (a0, né) .3 .7;"
)
BIF = HEAD + f"probability (C | A, B) {{\n{ROWS}\n}}\n"
UAI = "MARKOV\n2\n2 3\n2\n1 0\n2 1 0\n2\n1 2\n6\n1 2 3 4 5 6\n"

REASONS = {
    "agrum_carpo_noisymax": "'N5'.*noisy-MAX",
    "agrum_dbn_duplicate_row": r"'c1t_1' has the row \(6, ?4\) twice",
    "agrum_short_table": "'n6' has 10 numbers where it needs 12",
    "agrum_dog_reversed_parents": "aGrUM",
    "netica5_fragment": "disconnected param 'X_CommonRatio_1'",
    "hugin_class_continuous": "continuous node 'fan_power'",
    "hugin_counts": "normalize=True",
    "unbbayes_counts": "sum to",
    "genie_equation": "equation node 'PopSize'",
    "agrum_carpo_zero_rows": "sum to 0,",
    "unbbayes_asia": "UnBBayes",
}


@pytest.mark.parametrize(
    "content",
    [
        BIF,
        HEAD + "probability (C | A, B) { table .1 .2 .3 .4 .6 .7  .9 .8 .7 .6 .4 .3; }",
        HEAD
        + 'probability ("C" "A" "B") { table .1 .2 .3 .4 .5 .7  .9 .8 .7 .6 .5 .3; ("a1" ">=7.5") .6 .4; }',
        BIF.replace("(a1, né) .7 .3;", "default .7 .3;"),
        BIF[len(HEAD) :] + HEAD,
        BIF.replace("probability", "PROBABILITY").replace("variable", "Variable").replace("table", "Table"),
        "Exported by a tool\n" + BIF.replace("\n", " // a } comment\n").replace("(A)", "/* x\n; */ (A)"),
        BIF.replace(
            "{ type", '{ property url = http://a/b; property "x; {y}" ;\n property open = (1, 2)\n type'
        ),
        BIF.replace(
            "(a1, né) .7 .3;", 'default .5 .5;\nproperty a = 5" disk;\n(a1, né) .7 .3;\nproperty b = 3";\n'
        ),
        "Each variable is discrete.\n"
        + BIF.replace("{ type", "{ property at =\n (1, 2); type")
        + "End of network",
        BIF.replace("] {", "] = {"),
        BIF.replace("\n", "\r\n"),
        BIF.replace("\n", "\r"),
        BIF.encode("utf-8-sig"),
        BIF.encode("utf-16"),
        BIF.encode("cp1252"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Windows-1252 was assumed")
def test_bif_dialects_give_one_model(write, content):
    model = sepset.load(write("m.BIF", content))
    assert dict(model.variables) == {"A": ("a0", "a1"), "B": ("<5", ">=7.5", "né"), "C": ("0", "None")}
    table = next(factor for factor in model.factors if factor.scope == ("A", "B", "C"))
    assert table.values[..., 0].ravel() == pytest.approx(FIRST)


@pytest.mark.parametrize(
    "label", ["é", "Größe", "雨", "дождь", "µg", "≥5", "Ã©x", "5€", "very low", "(0-5]", "(0, 5]", "f(x)"]
)
def test_labels_are_read_as_written(write, label):
    assert sepset.load(write("m.bif", BIF.replace("né", label))).variables["B"][2] == label


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(a0, né) .3 .7;", "", "line 7: the table of 'C' has no numbers given A=a0, B=né"),
        ("(a0, né)", "(a1, né)", r"line 10: .*row \(a1, né\) twice"),
        ("(a0, né)", "(a0, ne)", r"line 10: .*\(a0, ne\)"),
        ("(a0, né)", "(a0)", r"line 10: .*\(a0\)"),
        (".4 .6", ".4", "line 9: .*1 numbers where it needs 2"),
        (".4 .6", "0,4 0,6", "line 9: .*4 numbers where it needs 2"),
        (".4 .6", "-.4 1.4", "line 9: .*-.4; weights must be"),
        (".4 .6", "nan .6", "line 9: .*nan"),
        (".4 .6", "1e-400 1", "line 9: .*too small"),
        (".4 .6", ".4 six", "line 9: .*'six', which is not a number"),
        (".4 .6", ".4 .5", "line 7: .*'C' given A=a1, B=<5 sum to 0.9"),
        ("C | A, B", "C | A, D", "line 7: .*no variable 'D'"),
        ("C | A, B", "C | A, C", "line 7: .*'C' twice"),
        ("(A) { table", "(A | C) { default", "cycle"),
        ("probability (B)", "probability (A) { table 1 0; } probability (B)", "line 6: 'A' has two"),
        ("probability (B)", "probabilty (B)", "line 6"),
        ("variable C", "variable A", "line 4: .*declared twice"),
        ("[3]", "[4]", "line 3: 'B' needs 4 different labels"),
        ("discrete [3]", "continuous [3]", "line 3"),
        ("(a1, né)", "property function max; (a1, né)", "line 8: .*noisy-MAX"),
    ],
)
def test_bad_bif_names_the_line_and_the_cause(write, old, new, message):
    with pytest.raises(sepset.FormatError, match=message):
        sepset.load(write("m.bif", BIF.replace(old, new)))


def test_a_small_file_cannot_ask_for_a_huge_table(write):
    names = [f"v{at}" for at in range(60)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in names)
    text += "".join(f"probability ({name}) {{ default 1 0; }}\n" for name in names[1:])
    with pytest.raises(sepset.FormatError, match="limit"):
        sepset.load(write("m.bif", text + f"probability ({' '.join(names)}) {{ default 1 0; }}"))


@pytest.mark.parametrize(
    "content", [UAI, "# note\n" + UAI.lower().replace("\n", " # 7\r\n"), UAI.replace("\n", " ")]
)
def test_uai_tables_follow_their_scopes_as_written(write, content):
    for path in (write("m.uai", content), write("m.UAI.GZ", gzip.compress(content.encode(), mtime=0))):
        table = sepset.load(path).factors[1]
        assert (table.scope, table.values.tolist()) == ((1, 0), [[1, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MARKOV", "MARKOW", "line 1: expected MARKOV or BAYES"),
        ("2 3\n", "2 0\n", "line 3: the numbers of states"),
        ("2 1 0", "2 1 2", "line 6: the scope of factor 1"),
        ("2 1 0", "2 1 1", "line 6: .*twice"),
        ("6\n1", "5\n1", "line 9: .*5 entries, but its scope gives 6"),
        ("4 5", "-4 5", "line 10: the table of factor 1 has -4"),
        ("1 2\n6", "1 inf\n6", "line 8: the table of factor 0 has inf"),
        ("5 6\n", "5 5 6\n", "line 10: .*an entry too many"),
        ("1 2 3 4 5 6", "1 2\n3 4\n3 4\n5 6", "line 13: .*an entry too many"),
        ("1 2 3 4 5 6", "1\n2\n2\n3\n4\n5\n6", "line 16: .*an entry too many"),
        ("1 2\n6\n", "1 2 6\n6\n", "line 10: .*an entry too many"),
        (" 6\n", "", "line 10: the file ends before the end of the table of factor 1"),
    ],
)
def test_bad_uai_names_the_line_and_the_cause(write, old, new, message):
    with pytest.raises(sepset.FormatError, match=message):
        sepset.load(write("m.uai", UAI.replace(old, new)))


@pytest.mark.parametrize(
    ("content", "writer"),
    [
        ("BAYES 2 2 2 2 1 0 2 0 1 2 .5 .5 4 .6 .3 .4 .7", "pgmpy"),
        ("MARKOV 2 2 2 1 # nbr Factors\n2 0 1 4 .6 .3 .4 .7", "aGrUM"),
    ],
)
def test_uai_files_from_writers_that_misplace_axes_are_refused(write, content, writer):
    with pytest.raises(sepset.FormatError, match=f"line 1: .*{writer}"):
        sepset.load(path := write("m.uai", content))
    assert sepset.load(path, parent_order="standard").factors[-1].values.tolist() == [[0.6, 0.3], [0.4, 0.7]]


def test_a_uai_file_with_agrums_comments_needs_its_parent_order_chosen(write):
    path = write("m.uai", "BAYES 3 2 3 1 1\n3 0 1 2 # child\n6 1 2 3 4 5 6")
    with pytest.raises(sepset.FormatError, match="parent_order"):
        sepset.load(path)
    for choice, expected in (("standard", [[1, 2, 3], [4, 5, 6]]), ("reversed", [[1, 3, 5], [2, 4, 6]])):
        assert (
            sepset.eliminate(sepset.load(path, parent_order=choice), keep=[0, 1]).result.values.tolist()
            == expected
        )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("2\n1 2\n0 1\n", {1: 2, 0: 1}),
        ("1\n2 1 2 0 1\n", {1: 2, 0: 1}),
        ("2 1 2 0 1", {1: 2, 0: 1}),
        ("1\n1 0\n", {1: 0}),
        ("1\n1 1 0\n", {1: 0}),
        ("1\n0\n", {}),
        ("0", {}),
        ("2\n1 0 1\n0\n", "2 samples"),
        ("2 1 2", "ends before"),
        ("", "ends before"),
        ("1 0 1 1 2", "more follows"),
        ("0 1", "no count"),
        ("1 0", "no count"),
        ("1 1\n0 1\n", "no count"),
        ("0\n1", "more follows"),
        ("0 1 1 2", "more follows"),
        ("1 2 0", "from 0 to 1"),
        ("1 1 3", "state of variable 1"),
        ("2 1 0 1 1", "both"),
    ],
)
def test_the_forms_of_uai_evidence(write, content, expected):
    model, path = sepset.load(write("m.uai", UAI)), write("m.evid", content)
    if isinstance(expected, dict):
        assert sepset.load_evidence(path, model) == expected
    else:
        with pytest.raises(sepset.FormatError, match=expected):
            sepset.load_evidence(path, model)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.bif", BIF.strip().encode()),
        ("m.uai", UAI.strip().encode()),
        ("m.uai.gz", gzip.compress(UAI.encode(), mtime=0)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Windows-1252 was assumed")
def test_every_truncation_is_refused(write, name, content):
    for length in range(len(content)):
        with pytest.raises(sepset.FormatError, match=name):
            sepset.load(write(name, content[:length]))


@pytest.mark.parametrize("content", [UAI, UAI.replace("3 4 5", "3\n4 5")])
@pytest.mark.parametrize("appendix", ["0\n2 0 1\n", "1 0 1\n", "\n0.5 0.5\n", "end of file"])
def test_whole_lines_after_the_last_uai_table_are_reported(write, content, appendix):
    with pytest.warns(UserWarning, match="ignored what follows"):
        model = sepset.load(write("m.uai", content + appendix))
    assert model.factors[1].values.ravel().tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("content", ["0\n1 2\n", "0 1 2 0 1"])
def test_a_count_of_zero_switches_whole_pairs_off(write, content):
    with pytest.warns(UserWarning, match="was ignored"):
        assert sepset.load_evidence(write("m.evid", content), sepset.load(write("m.uai", UAI))) == {}


def test_a_private_format_says_how_to_export_it(write):
    with pytest.raises(sepset.FormatError, match=r"in Netica and save it as \.dne"):
        sepset.load(write("m.NETA", b"\x00\x81"))


def test_missing_files_and_unknown_extensions_are_format_errors(tmp_path):
    for name, message in (("none.bif", "cannot be read"), ("model.txt", "must end in one of .bif")):
        with pytest.raises(sepset.FormatError, match=message):
            sepset.load(tmp_path / name)


@pytest.mark.parametrize(
    "path",
    [
        each
        for kind in ("bif", "uai", "evid", "net", "dne", "xdsl", "*xml", "fg")
        for each in files(f"formats/*/*.{kind}")
    ],
)
def test_files_from_other_programs(path):
    if path.stem == "genie_dynamic":
        assert isinstance(sepset.load(path), sepset.DynamicModel)  # tests/temporal checks its answers.
        return
    expected = json.loads(path.with_name(path.name + ".expected.json").read_text())
    if "with_decisions" in expected:
        value = expected["with_decisions"]["expected_utility"]
        assert sepset.load(path).solve().expected_utility == pytest.approx(value, abs=1e-6)
        return
    if "refuse" in expected:
        with pytest.raises(sepset.FormatError, match=rf"line \d+: .*{REASONS[path.stem]}"):
            sepset.load(path)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = sepset.load(path.with_name(path.name.removesuffix(".evid")))
        evidence = sepset.load_evidence(path, model) if path.suffix == ".evid" else {}
    assert len(caught) == (
        path.name in ("merlin_trailing.uai", "merlin_paskin.uai.evid") or "saved_findings" in expected
    )
    assert model.saved_evidence == expected.get("saved_findings", {})
    assert {str(name): label for name, label in evidence.items()} == expected.get("evidence", {})
    posterior = sepset.infer(model, evidence)
    assert {str(name) for name in model.variables} == set(expected["marginals"])
    for name, marginal in posterior.marginals().items():
        found = {str(label): probability for label, probability in marginal.items()}
        assert found == pytest.approx(
            expected["marginals"][str(name)], abs=min(1e-6, expected.get("tolerance", 1e-9))
        )
    log10_z = expected.get("log10_Z_given_evidence", expected.get("log10_Z", 0))
    assert posterior.log_z / np.log(10) == pytest.approx(log10_z, abs=1e-8)
