"""The command line: its output, its errors and its exit statuses."""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

import sepset
from sepset.cli.app import Application

ASIA, STUDENT = "examples/asia.bif", "examples/student.uai"
AWKWARD = """
variable "a=b" { type discrete [3] { >=7.5, "x, y", "[red]\x1b[0m" }; }
variable 雨 { type discrete [2] { 1, 0 }; }
probability ("a=b") { table 0.5 0.25 0.25; }
probability (雨) { table 1e-9 1; }
"""


@pytest.fixture
def awkward(tmp_path):
    (tmp_path / "m.bif").write_text(AWKWARD, encoding="utf-8")
    return tmp_path / "m.bif"


def test_marginals_as_a_table(run):
    assert run("marginals", ASIA, "-e", "smoker=yes", "-t", "bronchitis", "-t", "smoker").splitlines() == [
        "variable    label  probability",
        "bronchitis  yes    0.600000     ██████████████▍",
        "            no     0.400000     █████████▋",
        "smoker *    yes    1.000000     ████████████████████████",
        "            no     0.000000",
        "",
        "* evidence",
        "log Z = -0.69314718056",
    ]


def test_marginals_as_json_under_every_kind_of_evidence(run):
    found = run(
        "marginals", ASIA, "--json", "-e", "asia=no", "--one-of", "xray=yes, no", "--likelihood", "smoker=3,1"
    )
    assert found["log_z"] == pytest.approx(math.log(0.99 * 2))
    assert len(found["marginals"]) == 8
    assert found["marginals"]["cancer"] == pytest.approx({"yes": 0.0775, "no": 0.9225})


def test_z(run):
    assert run("z", ASIA, "-e", "asia=yes", "--json") == pytest.approx(
        {"log_z": math.log(0.01), "log10_z": -2}
    )
    assert run("z", ASIA, "-e", "asia=yes").split()[:2] == ["Z", "0.01"]
    impossible = ["-e", "cancer=yes", "-e", "either=no"]
    assert run("z", ASIA, *impossible, "--json") == {"log_z": None, "log10_z": None}
    assert run("z", ASIA, *impossible).split()[:2] == ["Z", "0"]
    huge = [part for name in ("asia", "smoker") for part in ("--likelihood", f"{name}=2e200,2e200")]
    assert run("z", ASIA, *huge).split()[1] == "4e+400"


def test_decode_with_numbered_variables(run):
    expected = sepset.infer(sepset.load(STUDENT), {3: 1, 0: 0}).decode()
    found = run("decode", STUDENT, "--evidence-file", STUDENT + ".evid", "-e", "0=0", "--json")
    assert found["assignment"] == {str(name): label for name, label in expected.assignment.items()}
    assert (found["log_score"], found["method"], found["exact"]) == (
        expected.log_score,
        "junction-tree",
        True,
    )
    assert "asia          no" in run("decode", ASIA)
    assert "(icm, not proven best)" in run("decode", ASIA, "-e", "either=yes", "--method", "icm")


def test_joint_and_probability(run):
    both = ["-t", "smoker", "-t", "cancer"]
    assert run("joint", ASIA, *both).splitlines()[1].split()[:3] == ["yes", "yes", "0.050000"]
    found = run("joint", ASIA, *both, "--json")
    assert (found["variables"], found["labels"]) == (["smoker", "cancer"], [["yes", "no"]] * 2)
    assert found["probabilities"][1] == pytest.approx([0.005, 0.495])
    event = ["--event", "cancer=yes", "--event-one-of", "xray=yes,no"]
    assert run("probability", ASIA, "-e", "smoker=no", *event) == "0.01\n"
    assert run("probability", ASIA, *event, "--json") == pytest.approx({"probability": 0.055})


def test_best_assignments(run):
    healthy = 0.99 * 0.5 * 0.99 * 0.99 * 0.7 * 0.95 * 0.9
    first, second = run("top", ASIA, "-k", "2", "--json")["top"]
    assert (first["probability"], second["assignment"]["smoker"]) == (pytest.approx(healthy), "yes")
    assert run("top", ASIA).splitlines()[2].endswith("as 1, but smoker=yes, bronchitis=yes, dyspnoea=yes")
    scores = run("max-marginals", ASIA, "-e", "asia=no", "--json")["log_scores"]
    assert scores["asia"] == {"yes": None, "no": pytest.approx(math.log(healthy))}
    assert f"{math.log(healthy):.6f}" in run("max-marginals", ASIA)
    found = run("marginal-map", ASIA, "-t", "cancer", "-t", "smoker", "--json")
    assert (found["assignment"], found["probability"]) == (
        {"cancer": "no", "smoker": "no"},
        pytest.approx(0.495),
    )
    assert "probability = 0.945000" in run("marginal-map", ASIA, "-t", "cancer")


def test_diagnosis(run):
    ranked = run("information", ASIA, "-t", "cancer", "--json")["information"]
    assert (next(iter(ranked)), ranked["asia"]) == ("either", pytest.approx(0, abs=1e-12))
    assert run("information", ASIA, "-t", "cancer").splitlines()[1].startswith("either")
    (impact,) = run("impacts", ASIA, "-t", "cancer", "-e", "smoker=yes", "--json")["impacts"]
    assert (impact["variable"], impact["distance"], impact["without"]["yes"]) == (
        "smoker",
        *map(pytest.approx, (0.045, 0.055)),
    )
    assert "without smoker  0.045000  0.055000" in run("impacts", ASIA, "-t", "cancer", "-e", "smoker=yes")
    found = run("sensitivity", ASIA, "-t", "cancer=yes", "-k", "1", "--json")
    assert (found["probability"], abs(found["entries"][0]["derivative"])) == pytest.approx((0.055, 0.5))
    assert "smoker=yes, cancer=yes" in run("sensitivity", ASIA, "-t", "cancer=yes")


def test_results_as_the_competitions_print_them(run, tmp_path):
    (tmp_path / "q.query").write_text("2 3 1")
    uai = ["--format", "uai", "-e", "asia=yes"]
    task, log10_z = run("z", ASIA, *uai).split()
    assert (task, float(log10_z)) == ("PR", pytest.approx(-2))
    assert run("marginals", ASIA, *uai).startswith("MAR\n8 2 1.0 0.0 2 0.5")
    assert run("decode", ASIA, *uai) == "MAP\n8 0 1 1 1 1 1 1 1\n"
    assert run("marginal-map", ASIA, *uai, "--query-file", tmp_path / "q.query") == "MMAP\n2 3 1 1 1\n"


@pytest.mark.filterwarnings("ignore:.*findings were saved")
def test_convert_and_evidence_from_files(run, tmp_path):
    run("convert", ASIA, tmp_path / "asia.xdsl")
    (tmp_path / "e.json").write_text('{"smoker": "yes"}')
    found = run("marginals", tmp_path / "asia.xdsl", "--evidence-file", tmp_path / "e.json", "--json")
    assert found["marginals"]["cancer"]["yes"] == pytest.approx(0.1)
    assert "only Bayesian" in run("convert", STUDENT, tmp_path / "student.bif", status=2)
    (tmp_path / "m.dne").write_text("bnet N { node A { states = (x, y); probs = (1, 3); evidence = y; }; };")
    assert run("z", tmp_path / "m.dne", "--normalize", "--saved-evidence").split()[:2] == ["Z", "0.75"]


def test_version(run):
    assert run("--version").split() == ["sepset", sepset.__version__]


def test_plan(run):
    found = run("plan", STUDENT, "--order", "3,0,1,2,7,4,5,6", "--memory", "1KB", "--json")
    assert set(found) == {"width", "log2_operations", "bytes", "order", "slices", "seconds", "feasible"}
    assert (found["width"], found["order"]) == (5, [3, 0, 1, 2, 7, 4, 5, 6])
    assert run("plan", STUDENT, "--order", "min-fill").split()[:2] == ["width", "3"]


def test_awkward_names_can_be_typed_and_stay_text(run, awkward):
    assert run("z", awkward, "-e", "a=b=>=7.5", "--json")["log_z"] == pytest.approx(math.log(0.5))
    assert run("z", awkward, "--one-of", 'a=b=>=7.5,"x, y"', "--json")["log_z"] == pytest.approx(
        math.log(0.75)
    )
    assert run("decode", awkward, "-e", "雨=1", "--json")["assignment"]["雨"] == "1"
    table = run("marginals", awkward)
    assert r"[red]\x1b[0m" in table
    assert "雨        1             1.00e-09" in table
    assert ">0.999999" in table


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["marginals", "none.bif"], 2, "none.bif: cannot be read"),
        (["marginals", ASIA, "-e", "xray"], 2, "expected VAR=LABEL"),
        (["marginals", ASIA, "-e", "xrya=yes"], 2, "did you mean 'xray'"),
        (["marginals", ASIA, "-e", "xray=0"], 2, "its labels are 'yes', 'no'"),
        (["marginals", ASIA, "-e", "xray=yes", "-e", "xray=no"], 2, "both 'yes' and 'no'"),
        (["marginals", STUDENT, "--evidence-file", STUDENT + ".evid", "-e", "3=0"], 2, "both 1 and 0"),
        (["marginals", ASIA, "--one-of", "xray="], 2, "no label"),
        (["marginals", ASIA, "--likelihood", "xray=1,x"], 2, "not a number"),
        (["marginals", ASIA, "--likelihood", "xray=1"], 2, "one weight for each"),
        (["marginals", ASIA, "-t", "nose"], 2, "no variable 'nose'"),
        (["z", ASIA, "--order", "asia,xray"], 2, "leaves out"),
        (["z", ASIA, "--order", "minfill"], 2, "min-fill"),
        (["z", ASIA, "--memory", "much"], 2, "2GB"),
        (["marginals", ASIA, "-t", "asia", "-e", "cancer=yes", "-e", "either=no"], 3, "probability zero"),
        (["decode", ASIA, "-e", "cancer=yes", "-e", "either=no"], 3, "probability zero"),
        (
            ["top", ASIA, "-e", "asia=no", "-e", "cancer=yes", "-e", "either=no"],
            3,
            "conflict: 'cancer' = 'yes', 'either'",
        ),
        (["marginals", STUDENT, "--memory", "4"], 4, "the budget is 4 B"),
        (["marginals", STUDENT, "--work-limit", "1e-9"], 4, "over the work limit"),
    ],
)
def test_errors_are_one_line_and_a_status(run, arguments, status, message):
    (line,) = run(*arguments, status=status).splitlines()
    assert line.startswith("sepset: error: ")
    assert message in line


@pytest.mark.slow
def test_the_installed_command_in_an_ascii_terminal(awkward):
    command = [Path(sys.executable).with_name("sepset"), "marginals", awkward]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True
    )
    assert b"0.500000     ############\n" in done.stdout.replace(b"\r", b"")


def test_a_missing_argument_is_named(run):
    assert "Missing argument" in run("marginals", status=2)
    assert "Missing option" in run("joint", ASIA, status=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["margnals"], "'marginals'"),
        (["z", ASIA, "--jsn"], "Did you mean '--json'"),
        (["top", ASIA, "-k", "many"], "'many' is not a valid integer"),
        (["z", ASIA, "--format", "\x1b[2J"], "is not one of 'text', 'json', 'uai'"),
        (["z", ASIA, "\x1b[2J"], "extra argument"),
    ],
)
def test_a_mistake_in_the_arguments_is_one_line_of_text(run, arguments, cause):
    message = run(*arguments, status=2).removesuffix("\n")
    assert message.startswith("sepset: error: ")
    assert cause in message
    assert message.isprintable()


@pytest.mark.parametrize("name", Application().list_commands(None))
def test_every_option_but_a_flag_needs_a_value_which_may_begin_with_a_dash(run, name):
    command = Application().get_command(None, name)
    options = [each for each in command.params if isinstance(each, click.Option) and not each.is_flag]
    for option in options:
        assert "requires an argument" in run(name, option.opts[0], status=2)
        values, _, _ = command.make_parser(click.Context(command)).parse_args([option.opts[0], "-x"])
        assert values[option.name] in ("-x", ["-x"])


def test_with_no_command_it_lists_them_and_fails(run):
    assert "cut-sets" in run(status=2)


def test_convert_will_not_overwrite_its_input(run, tmp_path):
    path = shutil.copy(ASIA, tmp_path)
    assert "is the input too" in run("convert", path, path, status=2)


def test_the_help_names_the_value_of_every_option(run):
    helps = {name: run(name, "--help") for name in Application().list_commands(None)}
    assert "SECONDS" in helps["decode"]
    unnamed = re.compile(r"\b(?:INTEGER|FLOAT|TEXT)\b|<(?:int|float|str)\b")
    assert not [name for name, text in helps.items() if unnamed.search(text)]


def test_json_has_text_for_names_and_labels_that_it_cannot_hold(run, tmp_path):
    pd = pytest.importorskip("pandas")
    variables = {("a", 1): [False, True], "b": [pd.Interval(0, 1), pd.Interval(1, 2)]}
    factors = [sepset.Factor([("a", 1)], [0.25, 0.75]), sepset.Factor([("a", 1), "b"], [[1, 0], [0, 1]])]
    sepset.save(sepset.Model.bayesian(variables, factors), path := tmp_path / "m.json")
    assert run("marginals", path, "--json")["marginals"] == {
        "('a', 1)": pytest.approx({"false": 0.25, "true": 0.75}),
        "b": pytest.approx({"(0, 1]": 0.25, "(1, 2]": 0.75}),
    }
    assert run("top", path, "--json")["top"][0]["assignment"] == {"('a', 1)": True, "b": "(1, 2]"}
    assert run("joint", path, "-t", "b", "--json")["labels"] == [["(0, 1]", "(1, 2]"]]
