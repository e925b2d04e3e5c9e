"""The Aralia fault trees, beside SCRAM."""

import csv
import gzip
import math
import subprocess
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import sepset
from benchmarks.isolation import timed, typical
from benchmarks.models import data
from benchmarks.report import Section, averages, duration, times

# A tree is hard if it took SCRAM over so many seconds in REFERENCE.tsv, so that no machine changes the list.
_HARD = 0.06
# The difference between the times of two processes is no surer than this.
_RESOLUTION = 0.5e-3


def _scram_seconds(text: bytes) -> float:
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "tree.xml").write_bytes(text)
        command = ["scram", "--bdd", "--probability", "true", "--limit-order", "1", path]
        return typical(partial(subprocess.run, command, capture_output=True, check=True))[0]


def _answer(path: Path) -> tuple[float, float, float, sepset.Posterior, str]:
    """The seconds to load and to answer, and the probability of the top event."""
    loading, model = timed(partial(sepset.load, path))
    top = next(name for name in model.variables if not model.children(name))
    seconds, probability = timed(lambda: sepset.infer(model)[top][True], 60)
    return loading, seconds, probability, sepset.infer(model), top


def fault_trees() -> str:
    """Fault trees.

    The probability of the top event of trees from the Aralia data set (doi:10.5281/zenodo.20160659, CC BY-SA
    4.0), on which sepset was tuned. sepset's time is the best of three, from a newly loaded model in a warm
    process, and includes planning. SCRAM 0.16.2 runs `scram --bdd --probability true --limit-order 1`, and
    its time for a tree of one gate is taken off. It is not run on the two trees that take it over 10 s.
    The ratios are without and with the time of loading in sepset. The hard trees are those that took SCRAM
    over 0.06 s in the data's `REFERENCE.tsv`.
    """
    section = Section(
        "Tree", "Load", "Answer", "SCRAM", "Ratio", "With loading", "Importance", "100 cut sets"
    )
    events = "".join(
        f'<define-basic-event name="{e}"><float value="0.1"/></define-basic-event>' for e in "ab"
    )
    gate = '<define-gate name="g"><or><event name="a"/><event name="b"/></or></define-gate>'
    smallest = f'<opsa-mef><define-fault-tree name="t">{gate}{events}</define-fault-tree></opsa-mef>'
    start_up, answers, listings, are_right = _scram_seconds(smallest.encode()), [], [], []
    ratios, with_loading, of_hard = [], [], []
    for row in csv.DictReader(data("fault-trees/REFERENCE.tsv")[0].read_text().splitlines(), delimiter="\t"):
        path, is_quick = data(f"fault-trees/{row['tree']}.xml.gz")[0], row["scram_s"] != "-"
        runs = [_answer(path) for _ in range(3 if is_quick else 1)]
        loading, seconds, probability, posterior, top = min(runs, key=lambda run: run[1])
        answers.append(seconds)
        if row["probability"] != "-":
            are_right.append(math.isclose(probability, float(row["probability"]), rel_tol=1e-5))
        cells = ["-"] * 5
        if is_quick:
            theirs = max(_scram_seconds(gzip.decompress(path.read_bytes())) - start_up, _RESOLUTION)
            listings.append(timed(partial(posterior.cut_sets, top, 100))[0])
            cells[3:] = duration(timed(partial(posterior.importance, top))[0]), duration(listings[-1])
            ratios.append(theirs / seconds)
            with_loading.append(theirs / (loading + seconds))
            of_hard += ratios[-1:] if float(row["scram_s"]) > _HARD else []
            cells[:3] = duration(theirs), times(ratios[-1]), times(with_loading[-1])
        section.add(row["tree"], duration(loading), duration(seconds), *cells)
    section.target("Each matches its reference", f"{sum(are_right)} of {len(are_right)}", all(are_right))
    section.target("Each within 10 s", f"at most {duration(max(answers))}", max(answers) <= 10)
    for target, found, average, least in (
        ("Hard trees: 10x SCRAM, and slower on none", of_hard, 10, 1),
        ("All trees: 2x SCRAM", ratios, 2, 0),
        ("All trees: 2x SCRAM with loading", with_loading, 2, 0),
    ):
        met = geometric_mean(found) >= average and min(found) >= least
        section.target(target, f"{averages(found)}, least {times(min(found))}", met)
    section.target("100 cut sets within 10 s", f"at most {duration(max(listings))}", max(listings) <= 10)
    return section.markdown()
