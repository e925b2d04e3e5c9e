"""Every writer, read back by sepset and by its peers, and conversion to and from the peers' objects."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from oracle import CASES, SEEDS, bayesian_cases, grid

import sepset
from sepset import Factor
from sepset.cli.typed_names import findings_of

AWKWARD = [
    "a b",
    "table",
    "Default",
    "<5",
    ">=7.5",
    "(0, 5]",
    "x,y",
    "{}",
    ";",
    "|",
    "//",
    "/*",
    "%",
    "雨",
    "&amp;",
    "'",
    "0",
    "a=b",
    "#",
    "property x",
]
FORBIDDEN = [
    '"',
    " a",
    "a_b",
    "a  b",
    "\\",
    "</NAME>",
    "",
    "two\nlines",
    "\x00",
    "node",
    "_x",
    "x",
    "X",
    "é" * 40,
]
SPELLABLE = {
    **dict.fromkeys([".bif", ".xml", ".net", ".xdsl", ".dne"], ([*AWKWARD, *FORBIDDEN],) * 2),
    ".json.gz": ([*AWKWARD, '"\n', 3, (1, "a")], [*AWKWARD, "", True, 0, 2.5, None, (1, (2,))]),
}
ASIA = sepset.load("examples/asia.bif")
peers = pytest.mark.filterwarnings("ignore")


def tables_of(model):
    return {factor.scope: (factor.labels, factor.values.tolist()) for factor in model.factors}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SPELLABLE)
@given(bayesian_cases(), SEEDS)
def test_networks_with_awkward_names_come_back_exactly(tmp_path, suffix, case, seed):
    random, (names, labels) = np.random.default_rng(seed), SPELLABLE[suffix]
    renamed = {old: names[at] for old, at in zip(case.names, random.permutation(len(names)), strict=False)}
    variables = {
        renamed[name]: [labels[at] for at in random.permutation(len(labels))[: len(states)]]
        for name, states in case.variables.items()
    }
    model = sepset.Model.bayesian(
        variables, [Factor([renamed[name] for name in each.scope], each.values) for each in case.factors]
    )
    sepset.save(model, tmp_path / f"m{suffix}")
    again = sepset.load(tmp_path / f"m{suffix}")
    assert again.is_bayesian
    assert (dict(again.variables), tables_of(again)) == (dict(model.variables), tables_of(model))


@pytest.mark.slow
@given(CASES)
def test_any_model_comes_back_from_json(tmp_path, case):
    sepset.save(case.model, tmp_path / "m.json")
    again = sepset.load(tmp_path / "m.json")
    assert (list(again.variables.items()), again.is_bayesian) == (
        list(case.model.variables.items()),
        case.bayesian,
    )
    for read, written in zip(again.factors, case.model.factors, strict=True):
        assert (read.scope, read.is_log) == (written.scope, written.is_log)
        assert np.array_equal(*(each.log_values if each.is_log else each.values for each in (read, written)))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".uai", ".fg"])
@given(CASES)
def test_numbered_formats_keep_the_tables_and_report_the_names(tmp_path, suffix, case):
    if any(
        each.is_log and (abs(np.nan_to_num(each.log_values, neginf=0)) > 708).any() for each in case.factors
    ):
        with (
            pytest.raises(sepset.FormatError, match="beyond the range"),
            warnings.catch_warnings(action="ignore"),
        ):
            sepset.save(case.model, tmp_path / f"m{suffix}")
        return
    with pytest.warns(UserWarning, match="become their positions"):
        sepset.save(case.model, tmp_path / f"m{suffix}")
    again = sepset.load(tmp_path / f"m{suffix}")
    assert sepset.infer(again).log_z == pytest.approx(case.model_log_z, rel=1e-12, abs=1e-10)
    for read, written in zip(again.factors, case.model.factors, strict=False):
        assert tuple(case.names[at] for at in read.scope) == written.scope
        assert np.array_equal(read.values, written.values)


def coin(name, labels):
    return sepset.Model.bayesian({name: labels}, [Factor([name], [0.25, 0.75])])


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (grid(2, 2), "m.bif", "only Bayesian networks"),
        (coin("A", [1, "1"]), "m.bif", "spelled alike"),
        (coin("A", [frozenset(), "y"]), "m.json", "cannot hold"),
        (ASIA, "m.dsc", "must end in"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, model, name, message):
    (tmp_path / name).write_text("good")
    with pytest.raises(sepset.FormatError, match=message):
        sepset.save(model, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["good"]


def test_numbers_that_become_text_are_reported(tmp_path):
    with pytest.warns(UserWarning, match="become text"):
        sepset.save(coin("A", 2), tmp_path / "m.bif")


def assert_same_distribution(found, expected, tolerance=1e-12):
    names = list(expected.variables)
    joint = sepset.infer(found).joint(names).to_dict()
    assert joint == pytest.approx(sepset.infer(expected).joint(names).to_dict(), abs=tolerance)


SEVERAL_STATES = bayesian_cases().filter(
    lambda case: min(map(len, case.variables.values())) > 1 and len(case.names) > 2
)


@peers
@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net"])
@settings(max_examples=10)
@given(SEVERAL_STATES)
def test_pyagrum_reads_our_files_to_the_same_posteriors(tmp_path, suffix, case):
    import pyagrum

    sepset.save(case.model, tmp_path / f"m{suffix}")
    engine = pyagrum.LazyPropagation(pyagrum.loadBN(str(tmp_path / f"m{suffix}")))
    for name, marginal in sepset.infer(case.model).marginals().items():
        assert engine.posterior(name).toarray() == pytest.approx(marginal.values, abs=1e-6)


@pytest.mark.slow
@peers
@settings(max_examples=25)
@given(st.one_of(SEVERAL_STATES, st.just(None)))
def test_objects_of_peers_give_the_same_answers_and_come_back(case):
    import pyagrum
    from pgmpy.inference import VariableElimination
    from pyagrum.markov_random_field import ShaferShenoyMRFInference

    variables = {"A": ["x", "y"], "B": ["u", "v", "w"], "C": ["p", "q"]}
    markov = sepset.Model(
        variables, [Factor(["B", "A"], [[1, 2], [3, 5], [7, 1]]), Factor(["A", "B"], [[1, 2, 3], [9, 1, 1]])]
    )
    model = case.model if case else markov
    by_pgmpy, by_pyagrum = sepset.to_pgmpy(model), sepset.to_pyagrum(model)
    engine = (pyagrum.LazyPropagation if case else ShaferShenoyMRFInference)(by_pyagrum)
    for name, marginal in sepset.infer(model).marginals().items():
        values = VariableElimination(by_pgmpy).query([name], show_progress=False).values
        assert values / values.sum() == pytest.approx(marginal.values)
        assert engine.posterior(name).toarray() == pytest.approx(marginal.values)
    assert_same_distribution(sepset.from_pgmpy(by_pgmpy), model)
    assert_same_distribution(sepset.from_pyagrum(by_pyagrum), model)


@peers
def test_xdsl_from_pyagrum_needs_its_parent_order_chosen(tmp_path):
    model, path = sepset.load("examples/asia.bif"), tmp_path / "asia.xdsl"
    pytest.importorskip("pyagrum").saveBN(sepset.to_pyagrum(model), str(path))
    with pytest.raises(sepset.FormatError, match=r"line \d+: .*aGrUM.*parent_order"):
        sepset.load(path)
    expected = pytest.approx(sepset.infer(model).marginals()["dyspnoea"].to_dict())
    for choice in ("reversed", "standard"):
        found = sepset.infer(sepset.load(path, parent_order=choice)).marginals()["dyspnoea"].to_dict()
        assert (found == expected) == (choice == "reversed")


def test_pyagrums_logical_and_discretised_nodes(tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    network = pyagrum.fastBN("a->d<-b; e[0.5,1.5,3]")
    network.addOR(pyagrum.LabelizedVariable("c", "", 2))
    network.addArc("a", "c")
    network.addArc("b", "c")
    assert sepset.from_pyagrum(network).factors[-1].values[..., 1].tolist() == [[0, 1], [1, 1]]
    pyagrum.saveBN(network, str(tmp_path / "m.net"))
    assert sepset.load(tmp_path / "m.net").variables["e"] == ("[0.5;1.5[", "[1.5;3]")


def test_saved_findings_are_kept_by_json_and_otherwise_reported(write, tmp_path):
    with pytest.warns(UserWarning, match="findings were saved"):
        model = sepset.load(
            write("m.dne", "bnet N { node A { states=(x, y); probs=(1, 0); evidence=x; }; };")
        )
    with pytest.warns(UserWarning, match="'A' are left out"):
        sepset.save(model, tmp_path / "m.bif")
    sepset.save(model, tmp_path / "m.json")
    with pytest.warns(UserWarning, match="findings were saved"):
        assert sepset.load(tmp_path / "m.json").saved_evidence == {"A": "x"}


@peers
def test_a_constant_factor_keeps_its_part_in_z_in_other_libraries():
    model = sepset.Model({"A": 2, "B": 3}, [sepset.Factor([], 5), sepset.Factor(["A"], [1, 2])])
    assert sepset.to_pgmpy(model).get_partition_function() == pytest.approx(45)
    assert sepset.infer(sepset.from_pyagrum(sepset.to_pyagrum(model))).log_z == pytest.approx(np.log(45))


def test_a_very_long_name_comes_back_from_bif(tmp_path):
    name = "x" * 1200
    sepset.save(sepset.Model.bayesian({name: ["a"]}, [sepset.Factor([name], [1])]), tmp_path / "m.bif")
    assert list(sepset.load(tmp_path / "m.bif").variables) == [name]


def test_pgmpy_tables_are_aligned_by_label():
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

    network = DiscreteMarkovNetwork()
    network.add_node("A")
    network.add_factors(
        *(DiscreteFactor(["A"], [2], [1, 3], {"A": labels}) for labels in (["x", "y"], ["y", "x"]))
    )
    assert sepset.infer(sepset.from_pgmpy(network))["A"].values.tolist() == [0.5, 0.5]


@peers
def test_pgmpy_factor_graphs_whose_factor_nodes_are_names_or_factors():
    from pgmpy.models import FactorGraph

    model = sepset.Model({"A": 2, "B": 2}, [Factor(["A", "B"], [[1, 2], [3, 5]]), Factor(["B"], [1, 7])])
    named, plain = sepset.to_pgmpy(model).to_factor_graph(), FactorGraph()
    plain.add_edges_from((name, factor) for factor in named.factors for name in factor.variables)
    plain.add_factors(*named.factors)
    for graph in (named, plain):
        assert_same_distribution(sepset.from_pgmpy(graph), model)
        graph.factors = [factor for factor in graph.factors if len(factor.variables) == 2]
        with pytest.raises(sepset.ModelError, match=r"phi_B|add_factors"):
            sepset.from_pgmpy(graph)


@peers
def test_pgmpy_bif_with_spaces_in_names(tmp_path):
    from pgmpy.readwrite import BIFWriter

    names = ["Blood", "pressure", "Blood pressure", "Social  network (size)"]
    table = np.random.default_rng(0).dirichlet([1, 1], (2, 2, 2))
    model = sepset.Model.bayesian(
        {name: ["very low", "high"] for name in names},
        [*(Factor([name], [0.25, 0.75]) for name in names[:3]), Factor(names, table)],
    )
    (tmp_path / "m.bif").write_text(str(BIFWriter(sepset.to_pgmpy(model))))
    assert_same_distribution(sepset.load(tmp_path / "m.bif"), model)


@peers
def test_pyagrum_opens_our_xdsl(tmp_path):
    sepset.save(ASIA, tmp_path / "m.xdsl")
    opened = sepset.from_pyagrum(pytest.importorskip("pyagrum").loadBN(str(tmp_path / "m.xdsl")))
    assert dict(opened.variables) == dict(ASIA.variables)
    assert sepset.infer(opened)["cancer"]["yes"] == pytest.approx(0.055)


def test_intervals_of_pandas_come_back_from_json(tmp_path):
    pd = pytest.importorskip("pandas")
    for bins in (
        pd.cut([1], [0, 18, 65]).categories,
        pd.cut([1], [-np.inf, 0.1, np.inf], right=False).categories,
        pd.qcut(np.arange(9, dtype=np.float32), 2).categories,
        pd.interval_range(pd.Timestamp("2020-01-01"), periods=2, closed="both"),
        pd.interval_range(pd.Timedelta(0), periods=2, freq="90min"),
    ):
        sepset.save(coin("A", bins), tmp_path / "m.json")
        again = sepset.load(tmp_path / "m.json")
        assert again.variables["A"] == tuple(bins)
        assert list(map(str, again.variables["A"])) == list(map(str, bins))
        assert sepset.infer(again, {"A": bins[1]}).log_evidence == pytest.approx(np.log(0.75))
        assert findings_of(again, [], [f"A={bins[1]}"], []) == {"A": bins[1]}


def test_a_malformed_interval_is_refused(write):
    text = '{"version": 1, "factors": [],\n"variables": {"A": [{"interval": [2, 1], "closed": "left"}]}}'
    with pytest.raises(sepset.FormatError, match=r"line 2: .*is not a label"):
        sepset.load(write("m.json", text))


def test_the_graph_as_networkx():
    directed, plain = sepset.to_networkx(ASIA), sepset.to_networkx(grid(2, 3))
    assert (sorted(directed.predecessors("either")), directed.nodes["asia"]["labels"]) == (
        ["cancer", "tuberculosis"],
        ("yes", "no"),
    )
    assert (plain.is_directed(), plain.number_of_edges()) == (False, 7)


def test_peers_are_not_imported_until_used():
    optional = {"pgmpy", "pyagrum", "networkx", "pandas", "polars"}
    code = f"import sys, sepset.cli.running; assert not {optional} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
