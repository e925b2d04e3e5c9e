import subprocess
import sys

import pytest

import sepset
from sepset.formats.source import encoding_of

BIF = "variable a {{ type discrete [2] {{ {}, b }}; }}\nprobability (a) {{ table 0.3, 0.7; }}\n"
XML = (
    '<?xml version="1.0" encoding="{}"?><BIF VERSION="0.3"><NETWORK><VARIABLE><NAME>a</NAME>'
    "<OUTCOME>{}</OUTCOME></VARIABLE><DEFINITION><FOR>a</FOR><TABLE>1</TABLE></DEFINITION></NETWORK></BIF>"
)
LABELS = [
    ("gbk", "天气"),
    ("Shift_JIS", "高い、低"),
    ("EUC-KR", "날씨"),
    ("Big5", "天氣"),
    ("windows-1250", "šťastný"),
    ("ISO-8859-2", "łódź"),
    ("KOI8-R", "дождь"),
    ("ISO-8859-1", "é"),
]


@pytest.mark.parametrize(("encoding", "label"), [*LABELS, ("gbk", "学"), ("utf-16-le", "ż"), ("utf-8", "ż")])
def test_a_given_encoding_is_used_as_given(write, encoding, label):
    path = write("m.bif", BIF.format(label).encode(encoding))
    model = sepset.load(path, encoding=encoding)
    assert model.variables["a"] == (label, "b")
    assert label in path.read_text(encoding_of(path, encoding))
    evidence = write("e.json", f'{{"a": "{label}"}}'.encode(encoding))
    assert sepset.load_evidence(evidence, model, encoding=encoding) == {"a": label}


@pytest.mark.parametrize(("encoding", "label"), LABELS)
def test_xml_is_in_the_encoding_that_it_declares_unless_saved_again_as_unicode(write, encoding, label):
    for saved_as in (encoding, "utf-8", "utf-8-sig", "utf-16"):
        path = write("m.xml", XML.format(encoding, label).encode(saved_as))
        assert sepset.load(path).variables["a"] == (label,)


@pytest.mark.parametrize(("encoding", "label"), LABELS)
def test_a_given_encoding_overrules_a_declaration_and_spares_unicode(write, encoding, label):
    for saved_as in (encoding, "utf-8", "utf-8-sig", "utf-16"):
        path = write("m.xml", XML.format("ISO-8859-1", label).encode(saved_as))
        assert sepset.load(path, encoding=encoding).variables["a"] == (label,)
        assert label in path.read_text(encoding_of(path, encoding))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32-be", "gbk"])
@pytest.mark.parametrize("label", ["x", "xy"])
def test_the_encoding_of_a_table_does_not_spoil_a_plain_model(write, encoding, label):
    assert sepset.load(write("m.bif", BIF.format(label)), encoding=encoding).variables["a"] == (label, "b")
    table = write("t.csv", f"a\n{label}\n".encode(encoding))
    assert table.read_text(encoding_of(table, encoding)) == f"a\n{label}\n"


@pytest.mark.parametrize("byte_order", ["utf-16-le", "utf-16-be"])
def test_a_long_utf_16_table_is_recognised(write, byte_order):
    assert encoding_of(write("t.csv", ("\ufeff" + "yes,no\n" * 100_000).encode(byte_order))) == "utf_16"


def test_an_unknown_declared_encoding_matters_only_if_it_is_needed(write):
    assert sepset.load(write("m.xml", XML.format("ANSI", "é"))).variables["a"] == ("é",)
    with pytest.raises(sepset.FormatError, match=r"or ANSI; .*encoding="):
        sepset.load(write("m.xml", XML.format("ANSI", "é").encode("cp1252")))


def test_assuming_windows_1252_is_reported(write):
    path = write("m.bif", BIF.format("café").encode("cp1252"))
    with pytest.warns(UserWarning, match="Windows-1252 was assumed.*encoding="):
        assert sepset.load(path).variables["a"] == ("café", "b")
    with pytest.warns(UserWarning, match="Windows-1252 was assumed.*encoding="):
        assert encoding_of(path) == "cp1252"


@pytest.mark.parametrize("encoding", ["klingon", "hex", "", 1250])
def test_an_unknown_encoding_is_refused(write, encoding):
    path = write("m.bif", BIF.format("a"))
    for read in (sepset.load, encoding_of):
        with pytest.raises(sepset.FormatError, match="is not the name of an encoding"):
            read(path, encoding=encoding)


def test_bytes_that_do_not_fit_the_given_encoding_are_refused(write):
    with pytest.raises(sepset.FormatError, match=r"is not text in .*utf-8"):
        sepset.load(write("m.bif", BIF.format("ż").encode("cp1250")), encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("encodings", [("utf-8", "cp1250"), ("cp1250", "cp1250"), ("cp1250", "utf-8")])
def test_one_option_serves_files_of_which_only_some_need_it(write, encodings):
    model = write("m.bif", BIF.format("Łukasz").encode(encodings[0]))
    evidence = write("e.json", '{"a": "Łukasz"}'.encode(encodings[1]))
    arguments = ["z", model, "--evidence-file", evidence, "--encoding", "cp1250"]
    done = subprocess.run([sys.executable, "-m", "sepset", *arguments], capture_output=True, check=True)
    assert b"-1.20397" in done.stdout  # log 0.3
    assert not done.stderr


@pytest.mark.parametrize("encoding", ["gbk", "big5", "euc_kr"])
def test_a_two_byte_encoding_spares_latin_letters_in_unicode(write, encoding):
    path = write("m.bif", BIF.format("café").encode())
    assert sepset.load(path, encoding=encoding).variables["a"][0] == "café"
