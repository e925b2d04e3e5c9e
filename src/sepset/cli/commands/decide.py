"""The command `sepset decide`."""

import math
from pathlib import Path
from typing import Annotated

from click import IntRange, UsageError

from sepset.cli.options import AsJson, Confidence, DrawSeed, Plot, save_plot
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import name_of, names_of
from sepset.formats import save
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import parse_bytes
from sepset.views.strategies import require_room_to_list, show_strategy, strategy_json


def decide(
    query: Query,
    value_of: Annotated[
        list[str] | None, Option(metavar="VAR", help="Also say what observing it is worth. May be repeated.")
    ] = None,
    before: Annotated[
        str | None, Option(metavar="DECISION", help="When it would be observed. By default, before the next.")
    ] = None,
    limit: Annotated[
        int, Option(metavar="COUNT", type=IntRange(1), help="The most rows of a policy to print.")
    ] = 100,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="OUT", help="A file for the Bayesian network under the best policy."
        ),
    ] = None,
    utilities: Annotated[bool, Option(help="Also print each utility's own expected value.")] = False,
    confidence: Confidence = None,
    seed: DrawSeed = 0,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """The best first action, each option's expected utility, and the policy for each decision."""
    if (network := query.network) is None:
        raise ModelError(f"{query.file.path}: has no decisions or utilities, so there is nothing to decide")
    if query.options["order"] is not None:
        raise UsageError("each step of solving has an order of its own, so decide takes no --order")
    if before and not value_of:
        raise UsageError("--before says when a variable is observed, so it needs --value-of")
    limits, decision = query.limits, name_of(query.named, before) if before else None
    strategy = network.solve(query.findings, query.likelihoods, **limits, progress=query.progress)
    require_room_to_list(strategy, math.inf if as_json else limit, parse_bytes(limits["memory"]))
    worth = {
        name: network.value_of_information(name, decision, query.findings, query.likelihoods, **limits)
        for name in names_of(query.named, value_of or ())
    }
    shares = {} if confidence is None else strategy.acceptability(confidence, seed)
    own = strategy.expected_utilities if utilities else dict[Name, float]()
    if output:
        save(strategy.model, output)
    save_plot(plot, network)
    print(
        strategy_json(strategy, worth, shares)
        if as_json
        else show_strategy(strategy, worth, shares, own, limit)
    )
