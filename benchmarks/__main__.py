"""Run the benchmarks, and write a page for each into docs/benchmarks."""

import argparse
import inspect
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil

import sepset
from benchmarks import (
    approximation,
    batches,
    cuts,
    decisions,
    decoding,
    everything,
    fault_trees,
    fitting,
    gates,
    learning,
    marginals,
    measurements,
    models,
    overheads,
    plans,
    questions,
    reviewing,
    sequences,
    serving,
    starting,
    wide,
    widths,
)
from benchmarks.report import publish
from sepset.runtime.machine import HAS_AVX_512

JOBS = {
    "repeated": marginals.repeated,
    "one-off": marginals.one_off,
    "scoring": questions.scoring,
    "fitting": fitting.fitting,
    "learning": learning.learning,
    "batches": batches.batches,
    "questions": questions.questions,
    "reviewing": reviewing.reviewing,
    "gates": gates.gates,
    "fault-trees": fault_trees.fault_trees,
    "sequences": sequences.sequences,
    "measurements": measurements.measurements,
    "decode": decoding.decode,
    "decisions": decisions.decisions,
    "proofs": decoding.proofs,
    "best-found": decoding.best_found,
    "cuts": cuts.cuts,
    "expansion": cuts.expansion,
    "wide": wide.wide,
    "approximation": approximation.approximation,
    "plans": plans.plans,
    "treewidth": widths.treewidth,
    "steps": plans.steps,
    "scaling": overheads.scaling,
    "loading": overheads.loading,
    "readers": overheads.readers,
    "everything": everything.everything,
    "serve": serving.serve,
    "scripts": starting.scripts,
    "first-runs": starting.first_runs,
}
PACKAGES = (
    "numpy",
    "numba",
    "pyagrum",
    "pgmpy",
    "pytoulbar2",
    "cotengra",
    "PyMaxflow",
    "goatd",
    "hmmlearn",
    "distributed",
    "pandas",
    "polars",
    "torch",
)


def conditions() -> str:
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    vectors, memory = "with" if HAS_AVX_512 else "without", psutil.virtual_memory().total / 2**30
    hardware = f"{processor} {vectors} AVX-512, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    software = f"Python {platform.python_version()}, {packages}"
    return f"Measured with sepset {sepset.__version__} on {hardware}. {software}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default, all")
    chosen = parser.parse_args().jobs or list(JOBS)
    if unknown := set(chosen) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()!r}")
    if "SEPSET_DATA" not in os.environ:
        parser.error("set SEPSET_DATA to the folder that holds bn/ and uai/")
    subprocess.run([sys.executable, "-m", "sepset", "compile"], check=True)
    models.warm_up()
    for name in chosen:
        print(f"\n{name}")
        publish(name, inspect.getdoc(JOBS[name]), JOBS[name](), conditions())


if __name__ == "__main__":
    main()
