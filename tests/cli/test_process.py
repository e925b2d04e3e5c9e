"""The command as a process: full disks, closed pipes, encodings and Ctrl-C."""

import os
import shutil
import subprocess
import sys

import pytest

import sepset

resource = pytest.importorskip("resource")

ASIA = "examples/asia.bif"
SCORE = ["score", ASIA, "examples/cases.csv", "-t", "cancer"]


def start(*arguments, prelude="", environment=(), **options):
    code = f"{prelude}\nfrom sepset.cli import main; main()"
    return subprocess.Popen(
        [sys.executable, "-Bc", code, *map(str, arguments)],
        env=os.environ | {"SEPSET_COMPILE": "never", "PYTHONUNBUFFERED": ""} | dict(environment),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def finish(process):
    output, messages = process.communicate(timeout=120)
    return process.returncode, output, (messages or b"").decode()


def room_for(size):
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def assert_failed_to_write(process, name):
    status, _, messages = finish(process)
    errors = [line for line in messages.splitlines() if "error" in line or not line.startswith("sepset: ")]
    assert (status, len(errors)) == (2, 1), messages
    assert errors[0].startswith(f"sepset: error: {name}: cannot be written: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [(SCORE, "1"), (["sample", ASIA], ""), (["z", ASIA], ""), (["draw", ASIA], "1"), (["--help"], "")],
    ids=lambda value: value[:1] and value[0],
)
def test_standard_output_that_is_cut_short_is_an_error(tmp_path, arguments, unbuffered):
    with (tmp_path / "out").open("wb") as file:
        environment = {"PYTHONUNBUFFERED": unbuffered}
        process = start(*arguments, prelude=room_for(20), environment=environment, stdout=file)
        assert_failed_to_write(process, "standard output")


@pytest.mark.slow
def test_the_status_tells_when_the_message_cannot_be_written_either(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        assert finish(start("z", ASIA, prelude=room_for(5), stdout=file, stderr=file))[0] == 2


@pytest.mark.slow
def test_closed_standard_output_is_an_error():
    assert_failed_to_write(start("z", ASIA, preexec_fn=lambda: os.close(1)), "standard output")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ([*SCORE, "-o"], "out.csv"),
        ([*SCORE, "-o"], "out.parquet"),
        (["convert", ASIA], "out.json.gz"),
        (["explain", ASIA, "-o"], "out.html"),
        (["draw", ASIA, "-o"], "out.png"),
        (["denoise", "examples/noisy.png", "-o"], "out.bmp"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_full_disk_leaves_the_old_file(tmp_path, arguments, name):
    (path := tmp_path / name).write_text("old")
    room = 10_000 if arguments[0] in ("explain", "draw") else 200  # Graphviz reads from a temporary file.
    assert_failed_to_write(start(*arguments, path, prelude=room_for(room)), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.slow
def test_a_full_folder_for_temporary_files_is_named(tmp_path):
    process = start("draw", ASIA, "-o", tmp_path / "out.svg", prelude=room_for(200))
    assert_failed_to_write(process, "a temporary file for Graphviz")


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["z", ASIA], ["sample", ASIA], ["--help"]], ids=lambda value: value[0])
def test_a_closed_pipe_is_quiet(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    assert finish(start(*arguments, stdout=writer)) == (141, None, "")
    os.close(writer)


@pytest.mark.slow
def test_a_pipe_that_does_not_block_gets_every_row():
    process = start("sample", ASIA, "-n", 20_000, prelude="import os; os.set_blocking(1, False)")
    status, output, _ = finish(process)
    assert (status, output.count(b"\n")) == (0, 20_001)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sample", "draw", "marginals"])
def test_redirected_output_is_utf_8(tmp_path, command):
    model = sepset.Model({"żé": ["a", "b"]}, [sepset.Factor(["żé"], [1, 2])])
    sepset.save(model, tmp_path / "m.json")
    _, output, _ = finish(start(command, tmp_path / "m.json", environment={"PYTHONIOENCODING": "cp1252"}))
    assert "żé" in output.decode()


INTERRUPTING = """
import signal, sys, time

def plainly():
    signal.raise_signal(signal.SIGINT)

def as_another_error():
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError("the extension failed to load") from None

def in_a_finaliser():
    type("Garbage", (), dict(__del__=lambda _: plainly()))()
    for _ in range(3000):
        time.sleep(0.01)
    print("The command ran on.")

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, details: event == "import" and details[0] == {module!r} and {how}())
"""


@pytest.mark.slow
@pytest.mark.parametrize("module", ["numpy", "polars"])
@pytest.mark.parametrize("how", ["plainly", "as_another_error", "in_a_finaliser"])
def test_ctrl_c_during_an_import_is_quiet(module, how):
    assert finish(start(*SCORE, prelude=INTERRUPTING.format(module=module, how=how))) == (130, b"", "")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["marginals", "--plot"], "out.dot"),
        (["plan", "--plot"], "out.dot"),
        (["draw", "-o"], "out.dot"),
        (["explain", "-o"], "out.html"),
        (["sample", "-o"], "out.csv"),
        (["treewidth", "-o"], "out.td"),
        (["score", "examples/cases.csv", "-t", "cancer", "-o"], "out.csv"),
    ],
)
def test_no_command_writes_over_its_model_through_a_link(run, tmp_path, arguments, name):
    (link := tmp_path / name).symlink_to(model := shutil.copy(ASIA, tmp_path))
    assert "is the input too" in run(arguments[0], model, *arguments[1:], link, status=2)
    assert len(sepset.load(model).variables) == 8


def test_no_command_writes_over_its_evidence_or_its_picture(run, tmp_path):
    (evidence := tmp_path / "evidence.txt").write_text("1 0 1")
    assert "is the input too" in run("sample", ASIA, "--evidence-file", evidence, "-o", evidence, status=2)
    picture = shutil.copy("examples/noisy.png", tmp_path)
    assert "is the input too" in run("denoise", picture, "-o", picture, status=2)


@pytest.mark.slow
def test_a_small_query_imports_nothing_slow_that_it_does_not_use():
    command = [sys.executable, "-X", "importtime", "-m", "sepset", "marginals", ASIA]
    done = subprocess.run(command, env=os.environ | {"SEPSET_COMPILE": ""}, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "numpy" in imported
    assert not imported & {"logging", "numba", "numpy.random", "pydantic", "rich"}
