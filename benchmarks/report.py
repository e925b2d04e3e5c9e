"""Tables, verdicts and charts for docs/benchmarks."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.isolation import Failure

DOCS = Path(__file__).parents[1] / "docs" / "benchmarks"


def duration(seconds: float | Failure) -> str:
    if isinstance(seconds, Failure):
        return f"failed: {seconds}"
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2f}x"


def averages(ratios: Collection[float]) -> str:
    return f"geometric mean {times(geometric_mean(ratios))}, median {times(median(ratios))}"


class Section:
    """One job's tables. Rows are printed as they arrive."""

    def __init__(self, *columns: str) -> None:
        self._rows = [_row(columns), _row(["---", *["--:"] * (len(columns) - 1)])]
        self._targets = [_row(["Target", "Measured", "Met"]), _row(["---"] * 3)]
        print(self._rows[0], flush=True)

    def add(self, *cells: object) -> None:
        self._rows.append(_row(cells))
        print(self._rows[-1], flush=True)

    def target(self, goal: str, measured: str, met: bool) -> None:
        self._targets.append(_row([goal, measured, "yes" if met else "**no**"]))
        print(self._targets[-1], flush=True)

    def markdown(self) -> str:
        return "\n".join([*self._rows, "", *self._targets])


def _row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def publish(job: str, description: str, results: str, conditions: str) -> None:
    """Write a job's page. The first line of its description is the title, and the rest is the method."""
    title, _, method = description.partition(".\n\n")
    note = f"<!-- Written by `python -m benchmarks {job}`. -->"
    parts = [f"# {title}", note, method, results, conditions]
    (DOCS / f"{job}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def chart(job: str, title: str, rows: Sequence[tuple[str, dict[str, float | Failure]]]) -> str:
    """Draw each engine's time on each model, as dots on a log scale. Returns the Markdown that shows it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    styles = {"sepset": ("#0b6bcb", "o"), "pyAgrum": ("#d9730d", "s"), "pgmpy": ("#6b6b6b", "^")}
    figure = Figure(figsize=(7.5, 1.3 + 0.2 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="seconds (no mark: failed)", title=title)
    for engine, (colour, marker) in styles.items():
        points = [
            (row[engine], at) for at, (_, row) in enumerate(rows) if not isinstance(row[engine], Failure)
        ]
        axes.scatter(*zip(*points, strict=True), color=colour, marker=marker, s=22, label=engine, zorder=2)
    axes.set_yticks(range(len(rows)), [name for name, _ in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.3, -0.7)
    axes.grid(color="#e6e6e6")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": job}):
        figure.savefig(DOCS / f"{job}.svg", metadata={"Date": None, "Creator": None})
    return f"![{title}: seconds for each engine and model]({job}.svg)"
