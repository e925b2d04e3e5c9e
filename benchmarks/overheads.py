"""What surrounds inference: reading files, and models with very many variables."""

import gzip
import os
import statistics
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, peak_bytes, reset_peak, typical
from benchmarks.report import Section, duration, times


def _load(engine: str, path: str) -> float:
    read = sepset.load if engine == "sepset" else __import__("pyagrum").loadBN
    return typical(lambda: read(path))[0]


def loading() -> str:
    """Loading a BIF file.

    From a file to a model, in a warm process, for the public networks of over 500 KB.
    """
    section, ratios = Section("File", "Size", "sepset", "pyAgrum", "Ratio"), []
    with tempfile.TemporaryDirectory() as folder:
        for packed in models.data("bn/*.bif.gz"):
            path = Path(folder, packed.stem)
            if (size := path.write_bytes(gzip.decompress(packed.read_bytes()))) > 500_000:
                ours, peer = (isolated(_load, engine, str(path)) for engine in ("sepset", "pyagrum"))
                ratios.append(None if isinstance(peer, Failure) else peer / ours)
                section.add(
                    path.name, f"{size / 1e6:.1f} MB", duration(ours), duration(peer), times(ratios[-1])
                )
    least = min(filter(None, ratios))
    section.target("2x pyAgrum on files over 500 KB", f"at least {times(least)}", least >= 2)
    return section.markdown()


def _write_dne(model: sepset.Model, path: Path) -> None:
    nodes = (
        f"node {each.scope[-1]} {{ states = ({', '.join(f's{label}' for label in each.labels[-1])}); "
        f"parents = ({', '.join(each.scope[:-1])}); probs = {tuple(each.values.ravel().tolist())}; }};\n"
        for each in model.factors
    )
    path.write_text(f"bnet Network {{\n{''.join(nodes)}}};\n")


def readers() -> str:
    """Loading each format.

    One generated network, at three sizes.
    """
    sizes, growth = (30, 3_000, 30_000), {}
    section = Section("Format", *(f"{size:,} variables" for size in sizes), "Size of the last")
    networks = [models.banded_network(size, 6, 4, 0.0) for size in sizes]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for suffix in (".bif", ".xml", ".net", ".xdsl", ".dne", ".uai", ".fg", ".json"):
            path, found = Path(folder, f"model{suffix}"), []
            for network in networks:
                (_write_dne if suffix == ".dne" else sepset.save)(network, path)
                found.append(typical(partial(sepset.load, path))[0])
            growth[suffix] = found[-1] / found[-2]
            section.add(suffix, *map(duration, found), f"{path.stat().st_size / 1e6:.0f} MB")
    worst = max(growth, key=growth.__getitem__)
    measured = f"at most {times(growth[worst])}, for {worst}"
    section.target(
        "Ten times the file takes about ten times as long (under 15x)", measured, growth[worst] < 15
    )
    return section.markdown()


def _solve(build: Callable[[int], sepset.Model], size: int) -> tuple[float, float, int]:
    models.warm_up()
    idle, model, user_times = reset_peak(), build(size), []

    def solve() -> None:
        start, posterior = os.times().user, sepset.infer(model)
        assert len(posterior.marginals()) == len(posterior.decode().assignment)
        user_times.append(os.times().user - start)

    return typical(solve, at_least=5)[0], statistics.median(user_times), peak_bytes() - idle


def scaling() -> str:
    """Many variables.

    All marginals and the decoding of a `Model.pairwise` with three states. Memory is the growth of the
    process's peak, the model included. Time beyond the user time is the system's, mostly for the first
    touch of new memory, which is slow and uneven on a virtual machine.
    """
    section = Section("Model", "Time", "User CPU time", "Memory")
    for build, noun, stated, limit in (
        (models.chain, "variables", 10**6, 10),
        (models.star, "leaves", 10**5, 2),
    ):
        found = {size: isolated(_solve, build, size) for size in (10**5, 10**6)}
        for size, (seconds, user, peak) in found.items():
            section.add(
                f"{build.__name__}, {size:,} {noun}",
                duration(seconds),
                duration(user),
                f"{peak / 1e6:,.0f} MB",
            )
        seconds = found[stated][0]
        section.target(
            f"A {build.__name__} of {stated:,} {noun} in under {limit} s", duration(seconds), seconds < limit
        )
        if build is models.chain:
            each = found[stated][2] / stated
            section.target("Under 600 bytes for each of its variables", f"{each:,.0f} bytes", each < 600)
        growth = [large / small for small, large in zip(*found.values(), strict=True)]
        measured = "{} the time, {} the user time, {} the memory".format(*map(times, growth))
        section.target(
            f"Ten times the {build.__name__} costs about ten times (under 15x)", measured, max(growth) < 15
        )
    return section.markdown()
