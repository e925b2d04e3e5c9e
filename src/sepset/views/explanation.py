"""`explain`: variable elimination step by step, as text or as a page."""

from collections.abc import Iterable
from typing import Unpack

from sepset.inference.junction_tree import JunctionTree
from sepset.inference.orders import elimination_order
from sepset.inference.posterior import infer
from sepset.inference.settings import Limits, Order
from sepset.model.conditioning import conditioned
from sepset.model.evidence import Findings, Likelihoods
from sepset.model.model import Model, arrays_of, scopes_of
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError
from sepset.runtime.files import PathLike, replacing
from sepset.views.page import framed, page
from sepset.views.pictures import check_extension, check_unobserved, focus_on
from sepset.views.scenes import Scene, scenes_of
from sepset.views.story import Story
from sepset.views.transcript import transcript

MOST_SHOWN = 40
PAGE_EXTENSIONS = (".html", ".htm")
_MOST_VARIABLES = 20_000


class Explanation:
    """The steps of an elimination. Print it, save it as a page, or let a notebook show that page."""

    def __init__(self, story: Story, scenes: list[Scene]) -> None:
        self._story, self._scenes = story, scenes

    def text(self, unicode: bool = True) -> str:
        """The steps for a terminal. Without `unicode`, Greek letters are spelled out."""
        return transcript(self._scenes, unicode)

    def html(self) -> str:
        """One page that needs no other file and no network. This needs the `plot` extra."""
        return page(self._story, self._scenes)

    def save(self, path: PathLike) -> None:
        """Write the page to an .html file. A failure leaves any old file as it was."""
        check_extension(path, PAGE_EXTENSIONS)
        content = self.html().encode()
        with replacing(path) as draft:
            draft.write_bytes(content)

    def _repr_html_(self) -> str | None:
        return framed(self._story, self._scenes)

    def __repr__(self) -> str:
        return self.text()


def explain(
    model: Model,
    order: Order = None,
    evidence: Findings | None = None,
    *,
    likelihoods: Likelihoods | None = None,
    log_likelihoods: Likelihoods | None = None,
    maximize: bool = False,
    around: Iterable[Name] = (),
    limit: int = MOST_SHOWN,
    **limits: Unpack[Limits],
) -> Explanation:
    """Go through variable elimination, then the return sweep and the marginals, or the trace back.

    Parameters
    ----------
    model
        Any model of up to 20,000 variables.
    order, evidence, likelihoods, log_likelihoods, limits
        As in `infer`.
    maximize
        Whether to find a best assignment in place of the marginals.
    around, limit
        At most `limit` steps are shown: in the tree, those nearest the steps that remove some variables, or
        by default the costliest steps and their neighbours.

    Examples
    --------
    >>> from sepset import Factor, Model
    >>> model = Model({"C": 2, "D": 2}, [Factor(["C"], [2, 1.2]), Factor(["C", "D"], [[0.5, 1], [1, 2]])])
    >>> "Z = Σ[D] τ1(D)" in explain(model, ["C", "D"]).text()
    True
    """
    if (count := len(scopes_of(model).variables)) > _MOST_VARIABLES:
        raise ModelError(
            f"the model has {count:,} variables, and at most {_MOST_VARIABLES:,} can be explained"
        )
    scopes_of(model).variables.refuse_real("a model that is to be explained")
    rest = conditioned(model, evidence, likelihoods, log_likelihoods)
    arrays_of(rest)  # A gate that is too large to show is refused before any search for an order.
    steps = elimination_order(
        model, order, evidence, likelihoods=likelihoods, log_likelihoods=log_likelihoods
    )
    focus = focus_on(rest, check_unobserved(model, rest, around), limit)
    if symbols := _symbols_for_numbers(model):
        model, steps = model.rename(symbols), tuple(symbols.get(name, name) for name in steps)
        rest = rest.rename({name: symbol for name, symbol in symbols.items() if name in rest.variables})
        evidence, likelihoods, log_likelihoods = (
            None if part is None else {symbols.get(name, name): value for name, value in part.items()}
            for part in (evidence, likelihoods, log_likelihoods)
        )
    posterior = infer(model, evidence, likelihoods, log_likelihoods=log_likelihoods, order=steps, **limits)
    tree = JunctionTree(rest, steps, **limits)
    story = Story(posterior, tree, maximize, focus, limits)
    return Explanation(story, scenes_of(story))


def _symbols_for_numbers(model: Model) -> dict[Name, Name]:
    """x0 for the variable 0, which in a formula would pass for a label or a weight."""
    symbols: dict[Name, Name] = {}
    taken = set(model.variables)
    for name in (name for name in model.variables if str(name).isdecimal()):
        symbol = f"x{name}"
        while symbol in taken:
            symbol += "'"
        taken.add(symbol)
        symbols[name] = symbol
    return symbols
