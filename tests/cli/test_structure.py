import math

import networkx as nx
import numpy as np
import pytest

import sepset
from sepset.inference.comparison import compare_orders
from sepset.inference.settings import METHODS
from sepset.inference.treewidth import TreewidthSearch

ASIA = "examples/asia.bif"
AWKWARD = ["</script>", 'say "hi"', "back\\slash", "[red]x[/red]", "天気", "two\nlines\x1b[31m"]


def test_a_decomposition_that_treewidth_writes_is_a_plan(run, tmp_path):
    found = run("treewidth", ASIA, "--seconds", "inf", "-o", tmp_path / "asia.td", "--json")
    assert (found["lower"], found["upper"], found["exact"]) == (2, 2, True)
    assert sepset.width(sepset.load(ASIA), found["order"]) == 2
    answer = run("marginals", ASIA, "--order", tmp_path / "asia.td", "-e", "smoker=yes", "--json")
    assert answer["marginals"]["cancer"]["yes"] == pytest.approx(0.1)


def test_a_wide_decomposition_is_followed_and_a_wrong_one_is_refused(run, tmp_path):
    (tmp_path / "star.gr").write_text("p tw 4 3\n1 2\n1 3\n1 4\n")
    (tmp_path / "whole.td").write_text("s td 1 4 4\nb 1 1 2 3 4\n")
    assert run("plan", tmp_path / "star.gr", "--order", tmp_path / "whole.td", "--json")["width"] == 3
    assert "the model has 8" in run("plan", ASIA, "--order", tmp_path / "whole.td", status=2)
    assert "cannot be read" in run("plan", ASIA, "--order", tmp_path / "none.td", status=2)


def test_treewidth_says_whether_it_has_a_proof(run):
    assert run("treewidth", ASIA, "--seconds", "inf").startswith("treewidth  2, proven\norder ")
    assert run("treewidth", ASIA, "--seconds", 0).startswith("treewidth  at least 1 and at most ")


def test_treewidth_refuses_bad_options_before_it_searches(run, tmp_path):
    assert "seconds must be" in run("treewidth", ASIA, "--seconds", -1, status=2)
    assert "must end in" in run("treewidth", ASIA, "-o", tmp_path / "out.bif", status=2)


def test_ctrl_c_prints_and_saves_the_bounds_so_far(monkeypatch, capsys, tmp_path):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TreewidthSearch, "run", interrupted)
    monkeypatch.setattr("sys.argv", ["sepset", "treewidth", ASIA, "-o", str(tmp_path / "asia.td")])
    with pytest.raises(SystemExit, match="130"):
        sepset.cli.main()
    assert "at least 1" in capsys.readouterr().out
    assert (tmp_path / "asia.td").exists()


def test_the_comparison_has_each_method_as_plan_reports_it(run):
    rows = run("plan", ASIA, "--compare", "-e", "either=yes", "--json")["methods"]
    assert sorted(row["method"] for row in rows) == sorted(METHODS)
    for row in rows:
        alone = run("plan", ASIA, "--order", row["method"], "-e", "either=yes", "--json")
        assert alone.items() <= row.items()
        assert "either" not in row["cluster"]


def test_the_costliest_cluster_has_the_most_states_of_any():
    for seed in range(25):
        random = np.random.default_rng(seed)
        counts = dict(enumerate(random.integers(1, 6, 12).tolist()))
        edges = nx.gnm_random_graph(12, seed, seed).edges
        model = sepset.Model(
            counts, [sepset.Factor(edge, np.ones([counts[end] for end in edge])) for edge in edges]
        )
        orderings = compare_orders(model, order=random.permutation(12).tolist())
        operations = [round(ordering.cost.log2_operations, 6) for ordering in orderings]
        assert operations == sorted(operations)
        assert "given" in [ordering.method for ordering in orderings]
        for ordering in orderings:
            clusters = sepset.JunctionTree(model, ordering.cost.order).clusters
            states = {cluster: math.prod(counts[name] for name in cluster) for cluster in clusters}
            assert states[ordering.cluster] == max(states.values()) == round(2**ordering.log2_states)


def test_names_stay_text(run, tmp_path):
    model, path = (
        sepset.Model(dict.fromkeys(AWKWARD, 2), [sepset.Factor(AWKWARD, np.ones([2] * 6))]),
        tmp_path / "m.json",
    )
    sepset.save(model, path)
    run("convert", path, tmp_path / "m.gr")
    shown = [run("plan", path, "--compare"), run("treewidth", path, "-o", tmp_path / "m.td")]
    for text in shown + [(tmp_path / name).read_text(encoding="utf-8") for name in ("m.gr", "m.td")]:
        assert all(name in text for name in [*AWKWARD[:-1], r"two\nlines\x1b[31m"])
        assert "\x1b" not in text
    assert run("plan", tmp_path / "m.gr", "--order", tmp_path / "m.td", "--json")["width"] == 5
    assert run("plan", path, "--compare", "--json")["methods"][0]["cluster"] == AWKWARD
