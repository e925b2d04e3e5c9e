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
def test_a_given_encoding_overrules_a_declaration(write, encoding, label):
    path = write("m.xml", XML.format("ISO-8859-1", label).encode(encoding))
    assert sepset.load(path, encoding=encoding).variables["a"] == (label,)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32-be", "gbk"])
@pytest.mark.parametrize("label", ["x", "é", "茅"])
def test_the_encoding_of_a_table_does_not_spoil_the_model(write, command, encoding, label):
    model, table = write("m.bif", BIF.format(label)), write("t.csv", f"a\n{label}\n".encode(encoding))
    assert "-1.20397" in command("score", model, table, "--encoding", encoding)[1]  # log 0.3


@pytest.mark.parametrize("byte_order", ["utf-16-le", "utf-16-be"])
def test_a_long_utf_16_table_is_recognised(write, byte_order):
    assert encoding_of(write("t.csv", ("\ufeff" + "yes,no\n" * 100_000).encode(byte_order))) == "utf_16"


def test_an_unknown_declared_encoding_matters_only_if_it_is_needed(write):
    assert sepset.load(write("m.xml", XML.format("ANSI", "é"))).variables["a"] == ("é",)
    with pytest.raises(sepset.FormatError, match=r"'ANSI' is not the name .*encoding="):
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


def test_a_utf_16_file_that_is_cut_short_is_not_taken_for_windows_1252(write):
    with pytest.raises(sepset.FormatError, match="is not text in utf_16"):
        sepset.load(write("m.bif", BIF.format("ż").encode("utf-16")[:-1]))


def test_a_utf_32_file_is_not_taken_for_utf_16(write):
    wide, plain = (sepset.load(write("m.bif", BIF.format("ż").encode(name))) for name in ("utf-32", "utf-8"))
    assert dict(wide.variables) == dict(plain.variables)
