"""The first minute: whole scripts against pyAgrum's, first runs after installing, and compiling."""

import compileall
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import sepset
from benchmarks import models
from benchmarks.isolation import timed
from benchmarks.report import Section, averages, duration, times

_SCRIPTS = {
    "sepset": """import sys, sepset
for name, table in sepset.infer(sepset.load(sys.argv[1])).marginals().items():
    print(name, table.values)""",
    "pyAgrum": """import sys, pyagrum
network = pyagrum.loadBN(sys.argv[1])
engine = pyagrum.LazyPropagation(network)
engine.makeInference()
for name in network.names():
    print(name, engine.posterior(name).toarray())""",
}
# With no evidence, pyAgrum takes minutes on these.
_LEFT_OUT = ("link", "munin1")
_COMMAND = Path(sys.executable).with_name("sepset")


def _run(*arguments: Any, **environment: str) -> tuple[float, str]:
    """A process's seconds, and what it wrote to standard error."""
    settings = os.environ | environment
    seconds, done = timed(
        lambda: subprocess.run(arguments, env=settings, capture_output=True, check=True), 300
    )
    return seconds, done.stderr.decode()


def _write_networks(folder: str) -> dict[Path, int]:
    """Each BIF file, with its number of nodes."""
    compileall.compile_dir(Path(sepset.__file__).parent, quiet=1)  # As pip does.
    for packed in models.data("bn/*.bif.gz"):
        Path(folder, packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    for size, band in ((60, 6), (90, 8), (220, 12)):
        sepset.save(models.banded_network(size, band, 3, 0.2), Path(folder, f"generated-{size}.bif"))
    paths = [path for path in sorted(Path(folder).glob("*.bif")) if path.stem not in _LEFT_OUT]
    return {path: len(sepset.load(path).variables) for path in paths}


def scripts() -> str:
    """Whole scripts.

    A new process that loads a BIF file and prints all marginals, the median of three, after `sepset
    compile`.
    """
    section, ratios, small = Section("Network", "Nodes", "sepset", "pyAgrum", "Ratio"), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for path, nodes in _write_networks(folder).items():
            run = partial(_run, sys.executable, "-c")
            seconds = run(_SCRIPTS["sepset"], path)[0]
            try:
                rounds = [[run(code, path)[0] for code in _SCRIPTS.values()] for _ in range(3)]
            except subprocess.CalledProcessError:
                section.add(path.stem, nodes, duration(seconds), "failed", "-")
                continue
            ours, peer = map(statistics.median, zip(*rounds, strict=True))
            ratios[path.stem] = peer / ours
            small |= {path.stem: peer / ours} if nodes < 100 else {}
            section.add(path.stem, nodes, duration(ours), duration(peer), times(peer / ours))
    for where, found, least in (("under 100 nodes", small, 0.8), ("on every network", ratios, 0.5)):
        worst = min(found, key=found.__getitem__)
        measured = f"least {times(found[worst])}, on {worst}; {averages(found.values())}"
        section.target(f"At least {least}x pyAgrum's speed {where}", measured, found[worst] >= least)
    return section.markdown()


def first_runs() -> str:
    """First runs.

    The whole process, timed once: with `SEPSET_COMPILE=never`, with an empty cache of machine code, and
    with a full one.
    """
    section, slowdowns, waits = (
        Section("Command", "Uncompiled", "First run", "After `sepset compile`"),
        [],
        [],
    )
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as filled:
        _write_networks(folder)
        compiling, _ = _run(_COMMAND, "compile", NUMBA_CACHE_DIR=filled)
        saved = sorted(Path(filled).rglob("*.nbc"))
        jobs = [("marginals", Path(folder, f"{name}.bif")) for name in ("alarm", "generated-220", "pigs")]
        jobs += [(command, Path(folder, "pigs.bif")) for command in ("decode", "sample")]
        long_jobs = [
            ("treewidth", Path(folder, "pigs.bif")),
            ("marginals", models.data("uai/linkage_14.uai.gz")[0]),
        ]
        for job in jobs + long_jobs:
            with tempfile.TemporaryDirectory() as empty:
                first, later = (_run(_COMMAND, *job, NUMBA_CACHE_DIR=cache)[0] for cache in (empty, filled))
            plain = _run(_COMMAND, *job, SEPSET_COMPILE="never")[0] if job in jobs else None
            slowdowns += [first / plain] if plain else []
            waits.append(first - later)
            name = f"`sepset {job[0]} {job[1].name}`"
            section.add(name, duration(plain) if plain else "-", duration(first), duration(later))
        added = len(sorted(Path(filled).rglob("*.nbc"))) - len(saved)
    worst = max(slowdowns)
    section.target("A short first run takes at most 1.5x the uncompiled time", times(worst), worst <= 1.5)
    section.target("No first run takes over 8 s more than a later one", duration(max(waits)), max(waits) <= 8)
    measured = f"{duration(compiling)}, and {added} more afterwards"
    section.target("Every kernel compiles in under 30 s", measured, compiling < 30 and not added)
    return section.markdown()
