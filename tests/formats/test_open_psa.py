"""Open-PSA files beyond plain formulas, which the tests of fault trees cover."""

import math

import pytest

import sepset


def event(name, value=0.1):
    expression = value if isinstance(value, str) else f'<float value="{value}"/>'
    return f'<define-basic-event name="{name}">{expression}</define-basic-event>'


def gate(name, formula):
    return f'<define-gate name="{name}">{formula}</define-gate>'


def parameter(name, expression, more=""):
    return f'<define-parameter name="{name}" {more}>{expression}</define-parameter>'


A, B = '<basic-event name="a"/>', '<basic-event name="b"/>'
GROUP = f"""<define-CCF-group name="g" model="beta-factor"><members>{A}{B}</members>
<distribution><float value="0.1"/></distribution><factor level="2"><float value="0.2"/></factor>
</define-CCF-group>"""


@pytest.fixture
def read(tmp_path):
    def read(*parts, **options):
        text = "\n".join(
            ["<opsa-mef><define-fault-tree name='t'>", *parts, "</define-fault-tree></opsa-mef>"]
        )
        (path := tmp_path / "tree.xml").write_text(text)
        return sepset.load(path, **options)

    return read


def test_parameters_and_the_mission_time(read):
    model = read(
        event("a", '<exponential><parameter name="rate"/><system-mission-time unit="hours"/></exponential>'),
        parameter("rate", '<parameter name="a"/>', 'unit="hours-1"'),
        parameter("a", '<float value="1e-15"/>'),
        mission_time=100,
    )
    assert model.table("a")[True] == pytest.approx(-math.expm1(-1e-13), rel=1e-14, abs=0)


def test_house_events_constants_and_labels(read):
    houses = '<house-event name="on"/><not><house-event name="off"/></not><constant value="true"/>'
    model = read(
        gate("top", f"<label>It fails</label><and>{A}{houses}</and>"),
        '<define-house-event name="on"><constant value="true"/></define-house-event>',
        '<define-house-event name="off"/>',
        event("a"),
    )
    assert sepset.infer(model).cut_sets("top") == [(("a",), pytest.approx(0.1))]
    assert model.titles == {"top": "It fails"}


def test_a_common_cause_group(read):
    posterior = sepset.infer(read(gate("top", f"<and>{A}{B}</and>"), GROUP))
    assert posterior["top"][True] == pytest.approx(0.02 + 0.98 * 0.08**2)
    assert [each.events for each in posterior.cut_sets("top")] == [("[a b]",), ("[a]", "[b]")]


def test_private_names_hide_public_ones(read):
    part = f'<define-component name="c" role="private">{gate("g", A)}{event("a", 0.3)}</define-component>'
    model = read(gate("top", f'<and>{A}<gate name="c.g"/></and>'), event("a"), part)
    assert sepset.infer(model).cut_sets("top") == [(("a", "t.c.a"), pytest.approx(0.03))]


def test_a_long_chain_of_gates(read):
    gates = [gate(f"g{at}", f'<not><gate name="g{at + 1}"/></not>') for at in range(3001)]
    assert sepset.infer(read(*gates, gate("g3001", A), event("a")))["g0"][True] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([gate("g", A)], "line 2: the basic event 'a' is not defined"),
        ([gate("g", '<gate name="a"/>'), event("a")], "used as a <gate>"),
        ([gate("g", '<gate name="h"/>'), gate("h", '<gate name="g"/>')], "has a cycle"),
        ([gate("g", '<gate name="g"/>')], "has a cycle"),
        ([gate("g", "<not>" * 200 + A + "</not>" * 200), event("a")], "nested more than"),
        ([gate("g", f"<imply>{A}{A}</imply>"), event("a")], "<imply> is not supported"),
        ([gate("g", f'<atleast min="3">{A}{A}</atleast>'), event("a")], "min from 1 to 2"),
        ([gate("g", "<or/>")], "<or> has 0 arguments"),
        ([event("a"), event("a")], "line 3: 'a' is already defined, on line 2"),
        ([event("a", 1.5)], "1.5 is not a probability"),
        ([event("a", '<float value="0,1"/>')], "'0,1', which is not a number"),
        ([event("a", "")], "has no probability"),
        ([event("a", "<lognormal-deviate/>")], "<lognormal-deviate> is not supported"),
        ([event("a", "<system-mission-time/>")], "mission_time="),
        ([event("a", '<parameter name="p"/>'), parameter("p", '<parameter name="p"/>')], "in a cycle"),
        (
            [event("a", '<parameter name="p"/>'), parameter("p", '<int value="1"/>', 'unit="fit"')],
            "unit 'fit'",
        ),
        ([GROUP.replace("beta-factor", "MGL")], "'MGL' is not supported"),
        (['<define-substitution name="s"/>'], "<define-substitution>"),
        ([], "defines no events"),
    ],
)
def test_refusals(read, parts, message):
    with pytest.raises(sepset.FormatError, match=message):
        read(*parts)


def test_only_open_psa_has_a_mission_time():
    with pytest.raises(sepset.FormatError, match="only Open-PSA"):
        sepset.load("examples/asia.bif", mission_time=1)
    with pytest.raises(sepset.FormatError, match="number of hours"):
        sepset.load("examples/plant.xml", mission_time=-1)
