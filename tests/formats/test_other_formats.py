"""One small network in each format, the limits on hostile files, and a fuzzer over every reader."""

import gzip
import json
import math
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from public_data import files

import sepset

SAMPLES = Path(__file__).with_name("samples")
GARDENS = sorted(SAMPLES.glob("garden.*"))
WET = np.array([[0.1, 0.7], [0.4, 0.8], [0.91, 0.97]])


def changed(write, suffix, old, new):
    text = (SAMPLES / f"garden{suffix}").read_text()
    assert old in text
    return write(f"m{suffix}", text.replace(old, new))


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
)
@pytest.mark.parametrize("path", GARDENS, ids=lambda path: path.suffix)
def test_each_format_gives_the_same_network(write, path, encode):
    model = sepset.load(write(path.name.upper(), encode(path.read_text())))
    joint = sepset.infer(model).joint([7, 2, 40] if path.suffix == ".fg" else ["Rain", "Hose", "Wet"]).values
    assert joint[..., 0] == pytest.approx(WET * np.array([[0.25], [0.15], [0.1]]), rel=1e-12)
    if "Dry" in model.variables:
        assert sepset.infer(model)["Dry"]["no"] == pytest.approx(joint[..., 0].sum())


def test_row_comments_that_show_the_first_parent_fastest_are_followed(write):
    data = (
        "data = (0.1 0.9 % Rain=no Hose=off\n0.4 0.6 % Rain=light Hose=off\n.91 .09 .7 .3 .8 .2 .97 .03); old"
    )
    assert sepset.load(changed(write, ".net", "  data = (((", f"{data} = (((")).factors[2].values[
        ..., 0
    ] == pytest.approx(WET)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".net", "discrete node Hose", "function Hose", "line 3: .*function 'Hose'"),
        (".net", "discrete node", "continuous node", "continuous node 'Hose'"),
        (".net", "| ) { }", "| ) { model_data = (1); }", "line 6: .*expressions"),
        (
            ".net",
            "( 0.8 0.2 )",
            "( 8 2 )",
            "line 7: .*'Wet' given Rain=light.*Hose=on sum to 10, not 1.*normalize",
        ),
        (".net", "( 0.8 0.2 )", "", "10 numbers where it needs 12"),
        (".net", "potential ( Hose | ) { }", "", "line 3: 'Hose' has no table"),
        (".net", "experience", "data", "twice"),
        (".dne", "Hose { kind = NATURE", "Hose { kind = UTILITY", "the utility 'Hose' is a parent of 'Wet'"),
        (".dne", "probs = (0.5, 0.5);", 'equation = "x";', "equation node with no table 'Hose'"),
        (".dne", "numcases = 4", "delays = (1)", "temporal node 'Hose'"),
        (".dne", "(Rain, Hose)", "(, Hose)", "disconnected link 'Wet'"),
        (".dne", "(no, #0)", "(no, #2)", "'#2', which is not one of its labels"),
        (".dne", "probs = (0.5, 0.5)", "prob = (0.5, 0.5)", "line 8: 'Hose' has no 'probs', only 'prob'"),
        (".dne", "Hose { kind = NATURE", "Hose { kind = ASSUME", "assume node 'Hose'"),
        (".dsc", "(2, 1)", "(2, 2)", r"line 22: .*\(2, 2\) that is not positions"),
        (".dsc", "(2, 1)", "(2, 0)", r"line 22: .*\(2, 0\) twice"),
        (".dsc", "  (2, 1) : 0.97, 0.03;\n", "", "no numbers given Rain=2, Hose=on"),
        (".dsc", "  (0, 0)", "  function : max;\n  (0, 0)", "line 17: .*function : max"),
        (".dsc", "[ 3 ]", "[ 4 ]", "line 2: 'Rain' needs 4"),
        (".dsc", "probability ( Hose )", "probabilty ( Hose )", "line 15: .*probabilty"),
        (".xdsl", "noisymax", "noisyadder", "line 6: .*noisyadder node 'Wet'"),
        (".xdsl", "</nodes>", '</nodes><dynamic><cpt id="Wet" /></dynamic>', "temporal node 'Wet'"),
        (".xdsl", "1 2 0 1 0", "1 1 0 1 0", "each state of a parent once"),
        (
            ".xml",
            "<VARIABLE><NAME>Hose",
            '<VARIABLE TYPE="continuous"><NAME>Hose',
            "line 5: .*continuous node 'Hose'",
        ),
        (".xml", "<BIF>", '<BIF VERSION="0.3">', "unclear"),
        (".xml", "<FOR>Hose</FOR>", "<FOR>Hose</FOR><ENTRY />", "<entry>"),
        (".xml", "<!ELEMENT", '<!ENTITY a "b"> <!ELEMENT', "line 2: .*entity 'a'"),
        (".xml", "<!ELEMENT", '<!ENTITY a SYSTEM "other.txt"> <!ELEMENT', "entity 'a'"),
        (".fg", "2 2 3", "2 2 4", "line 10: variable 7 has 4 states here, and 3 before"),
        (".fg", "11 0.03", "10 0.03", "line 12: .*repeated"),
        (".fg", "1 2 2 2", "2 2 3 99999999 99999999 2", "limit"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name_and_line(write, suffix, old, new, message):
    with pytest.raises(sepset.FormatError, match=message):
        sepset.load(changed(write, suffix, old, new))


@pytest.mark.parametrize(
    ("name", "content"),
    [("m.net", "a {" * 10**5), ("m.dne", "a {" * 10**5), ("m.xml", "<a>" * 10**5), ("m.json", "[" * 10**5)],
    ids=["net", "dne", "xml", "json"],
)
def test_deep_nesting_is_refused(write, name, content):
    with pytest.raises(sepset.FormatError, match="nested"):
        sepset.load(write(name, content))


def test_a_gzip_bomb_is_refused(write, monkeypatch):
    monkeypatch.setattr("sepset.formats.source.MOST_BYTES", 10**5)
    with pytest.raises(sepset.FormatError, match="larger than the limit"):
        sepset.load(write("m.bif.gz", gzip.compress(b" " * 10**7)))


def test_counts_are_accepted_on_request_but_never_an_empty_row(write):
    assert sepset.load(changed(write, ".net", "( 0.8 0.2 )", "( 8 2 )"), normalize=True).factors[2].values[
        ..., 0
    ] == pytest.approx(WET)
    with pytest.raises(sepset.FormatError, match=r"sum to 0, not 1$"):
        sepset.load(changed(write, ".net", "( 0.8 0.2 )", "( 0 0 )"), normalize=True)


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        (".dne", "numcases = 4", "evidence = on"),
        (".dne", "numcases = 4", "evidence = #1"),
        (".xml", "position = (1, 2)", "observed on"),
    ],
)
def test_a_saved_finding_is_reported_and_not_applied(write, suffix, old, new):
    with pytest.warns(UserWarning, match="saved on 'Hose'.*apply only if"):
        model = sepset.load(changed(write, suffix, old, new))
    assert (model.saved_evidence, sepset.infer(model)["Hose"]["on"]) == ({"Hose": "on"}, 0.5)


NET_A = 'node A { states = ("x" "y"); } potential (A) { %s }'
DNE_A = "bnet N { node A { states = (x, y); probs = (.2, .8); %s }; %s };"
BIF_A = "variable A { type discrete [1] { a }; } probability (A) { default 1; %s }"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.net", NET_A % "model_nodes = ()\n data = (.2 .8);", "lacks its ';'"),
        ("m.net", NET_A % "date = (.2 .8);", "no 'data', only 'date'"),
        ("m.dne", DNE_A % ("", "node B { states = (x, y); parents = (A); probs = ((.3, .7)); };"), "needs 4"),
        ("m.dne", DNE_A % ("", "nod B { states = (x, y); probs = (.3, .7); };"), "nod 'B'"),
        ("m.dne", DNE_A % ("node B { states = (x, y); probs = (.3, .7); };", ""), "lies within"),
        ("m.bif", BIF_A % "property note (a) .1, .9;", "runs into a row"),
    ],
)
def test_a_slip_cannot_hide_a_table(write, name, content, message):
    with pytest.raises(sepset.FormatError, match=message):
        sepset.load(write(name, content))


def test_early_netica_files_omit_the_end_of_every_row(write):
    model = sepset.load(write("m.dne", "bnet N { node A { states = (x, y, z); probs = (.5, .3); }; };"))
    assert model.factors[0].values == pytest.approx([0.5, 0.3, 0.2])


def test_a_netica_value_on_a_point_level_takes_that_state(write):
    text = "bnet N { node A { discrete = FALSE; levels = (0, 0, 1); functable = 0; }; };"
    assert sepset.infer(sepset.load(write("m.dne", text)))["A"].to_dict() == {"0 to 0": 1, "0 to 1": 0}


@pytest.mark.parametrize(
    ("encoding", "label"), [("ISO-8859-2", "łódź"), ("windows-1251", "дождь"), ("ISO-8859-1", "é")]
)
def test_xml_follows_its_declared_encoding(write, encoding, label):
    node = f'<cpt id="A"><state id="{label}"/><probabilities>1</probabilities></cpt>'
    text = f'<?xml version="1.0" encoding="{encoding}"?><smile><nodes>{node}</nodes></smile>'
    assert sepset.load(write("m.xdsl", text.encode(encoding))).variables["A"] == (label,)


def test_version_1_of_the_json_format_opens():
    model = sepset.load(SAMPLES / "version-1.json")
    assert dict(model.variables) == {"Rain": ("no", "né"), 7: (0, 1, 2), ("a", 1): (True, (0, "x"))}
    assert model.factors[1].log_values.tolist() == [-1000, -math.inf]
    assert sepset.infer(model).log_z == pytest.approx(math.log(33) - 1000)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "version 4"),
        ('"kind"', '"knid"', "needs the keys"),
        ('"log_table"', '"logs"', "line 8: factor 1 needs the keys"),
        ("4.5", "-4.5", "line 7: .*-4.5"),
        ("4.5", "1e-400", "line 7: .*too small"),
        ("[-1000, null]", "[0, 0, 0]", "line 8: factor 1.*shape"),
        ('"table": 2}', '"table": 2},', "line (9|10): is not valid JSON"),
        ('"table": 2', '"table": 2, "table": 3', "twice"),
    ],
)
def test_slips_in_json_are_named(write, old, new, message):
    with pytest.raises(sepset.FormatError, match=message):
        sepset.load(
            write("m.json", (SAMPLES / "version-1.json").read_text(encoding="utf-8").replace(old, new))
        )


def test_json_evidence_and_uai_queries(write):
    model = sepset.load(SAMPLES / "version-1.json")
    found = sepset.load_evidence(
        write("e.json", json.dumps({"Rain": "né", "7": [0, 2], "('a', 1)": [0, "x"]})), model
    )
    assert found == {"Rain": "né", 7: {0, 2}, ("a", 1): (0, "x")}
    with pytest.raises(sepset.FormatError, match="line 2: 'Rain' has no label 0"):
        sepset.load_evidence(write("e.json", '{\n"Rain": 0}'), model)
    assert sepset.load_query(write("q.query", "2 1 0"), model) == [7, "Rain"]
    for content in ("2 1", "1 3", "2 1 1", "1 0 1"):
        with pytest.raises(sepset.FormatError):
            sepset.load_query(write("q.query", content), model)


@pytest.mark.parametrize("path", files("formats/net/hugin_counts.net"))
def test_real_counts(path):
    expected = json.loads(path.with_name(path.name + ".expected.json").read_text())[
        "marginals_if_rows_normalised"
    ]
    for name, marginal in sepset.infer(sepset.load(path, normalize=True)).marginals().items():
        assert marginal.to_dict() == pytest.approx(expected[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [*GARDENS, SAMPLES / "version-1.json", Path("examples/asia.bif"), Path("examples/student.uai")],
    ids=lambda path: path.suffix,
)
@pytest.mark.filterwarnings("ignore:.*ignored what follows")
@pytest.mark.filterwarnings("ignore:.*the bounds of")
def test_damage_gives_a_format_error_or_a_model(write, path):
    chance, pieces = random.Random(0), re.findall(r"\w+|\W", path.read_text(encoding="utf-8"))
    strangers = ["", "", '"', "/*", "9" * 30, "²", "\0", "-1", "1e308", "nan", "{", "}", "[]", "null", "\\"]
    rounds, refused = 3 * int(os.environ.get("SEPSET_EXAMPLES", 200)), 0
    for _ in range(rounds):
        damaged = list(pieces)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged))
            damaged[at : at + chance.choice([1, 1, 1, 8])] = [
                chance.choice(chance.choice([pieces, strangers]))
            ]
        try:
            model = sepset.load(write(path.name, "".join(damaged)))
        except sepset.FormatError:
            refused += 1
        else:
            assert any(each.is_blank for each in model.factors) or not math.isnan(sepset.infer(model).log_z)
    assert rounds // 5 < refused < rounds
