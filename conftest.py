"""Settings for the tests and for the examples in docstrings."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# Small models would otherwise run uncompiled. tests/runtime runs the property tests the other ways.
os.environ.setdefault("SEPSET_COMPILE", "always")
os.environ.setdefault("SEPSET_CHECK_TYPES", "1")
if "SEPSET_TEST_OTHER_VECTORS" in os.environ:  # Those that this processor would not get.
    features = np._core._multiarray_umath.__cpu_features__
    features["AVX512F"] = not features.get("AVX512F")
# A background job ignores Ctrl-C, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("SEPSET_EXAMPLES", 200)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_project_root(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `sepset` in this process, for its exit status, standard output and standard error."""
    from sepset.cli import main
    from sepset.runtime.kernels import process

    # A command sets this for the rest of its process.
    monkeypatch.setattr(process, "is_command", False)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["sepset", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    import sepset

    doctest_namespace["asia"] = lambda **evidence: sepset.infer(sepset.load("examples/asia.bif"), evidence)
    doctest_namespace["oil"] = lambda: sepset.load("examples/oil.xdsl")
