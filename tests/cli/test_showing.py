import sys

import pytest
from student import ORDER, STUDENT

import sepset
from sepset.views.pictures import KINDS

ASIA = "examples/asia.bif"


@pytest.fixture
def student(tmp_path):
    sepset.save(STUDENT, tmp_path / "student.json")
    return tmp_path / "student.json", "--order", ",".join(ORDER)


def test_explain_prints_the_steps_or_writes_the_page(run, student, tmp_path):
    assert "  τ1(D)\n    D  value\n    T  2.2\n    F  4.4\n" in run("explain", *student)
    assert run("explain", *student, "--max", "-e", "G=F", "-o", tmp_path / "page.html") == ""
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Trace back to C" in page
    assert "G=F" in page
    assert "Trace back to G" not in page
    assert "Step 8: sum out J" in run("explain", *student, "--around", "J", "--limit", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn_as_in_python(run, kind):
    assert run("draw", ASIA, "--kind", kind) == sepset.draw(sepset.load(ASIA), kind).dot


def test_draw_follows_the_evidence_the_order_and_the_groups(run, student):
    assert "observed" in run("draw", ASIA, "-e", "xray=yes")
    assert "Width 3" in run("draw", *student, "--kind", "junction-tree")
    assert "Width 2" in run("draw", *student, "--kind", "junction-tree", "-e", "G=F")
    assert "Width 5" in run("draw", student[0], "--kind", "fill-in", "--order", "G,C,D,I,H,S,L,J")
    assert "S+L+J" in run("draw", *student, "--group", "S,L,J")


def test_marginals_are_printed_and_plotted(run, tmp_path):
    query = "marginals", ASIA, "-e", "xray=yes", "-e", "smoker=no"
    assert run(*query, "--plot", tmp_path / "asia.svg") == run(*query)
    assert ">0.142<" in (tmp_path / "asia.svg").read_text("utf-8")


def test_bad_requests_write_nothing(run, tmp_path, monkeypatch):
    svg, page = tmp_path / "a.svg", tmp_path / "a.html"
    assert "must end in one of" in run("marginals", ASIA, "--plot", tmp_path / "a.jpg", status=2)
    assert "must end in one of" in run("explain", ASIA, "-o", svg, status=2)
    assert "evidence shows only" in run("draw", ASIA, "--kind", "directed", "-e", "xray=no", status=2)
    assert "kind must be one of" in run("draw", ASIA, "--kind", "pie", "-e", "xray=no", status=2)
    assert "conflict" in run("explain", ASIA, "-e", "either=no", "-e", "cancer=yes", "-o", page, status=3)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    for command in (
        ("draw", ASIA, "-o", svg),
        ("marginals", ASIA, "--plot", svg),
        ("explain", ASIA, "-o", page),
    ):
        assert run(*command, status=2).endswith('run pip install ".[plot]"\n')
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [(), ("--compare",)])
def test_plan_draws_its_junction_tree(run, tmp_path, options):
    run("plan", "examples/asia.bif", "-e", "xray=yes", "--plot", tmp_path / "tree.dot", *options)
    assert (tmp_path / "tree.dot").read_text().count("Cluster ") == 7
