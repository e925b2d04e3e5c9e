"""The arguments that commands share: a model, evidence, and limits."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from click import get_current_context

from sepset.cli import typed_names
from sepset.cli.case_options import Encoding
from sepset.cli.messages import tell
from sepset.cli.options import Memory, Threads, WorkLimit, planning_option
from sepset.cli.signatures import Argument, Option
from sepset.decisions.best_policy import BestPolicy
from sepset.decisions.network import DecisionNetwork, chance_model_of
from sepset.engine.job import WORK_LIMIT
from sepset.formats import load, load_evidence
from sepset.inference.posterior import Posterior, infer
from sepset.inference.settings import METHODS
from sepset.model.evidence import Findings, Likelihoods
from sepset.model.model import Model
from sepset.model.printing import joined
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError
from sepset.runtime.properties import cached_property
from sepset.runtime.workers import connect
from sepset.temporal.dynamic_model import DynamicModel, programs_of
from sepset.views.progress_bar import progress_bar

_evidence = partial(Option, panel="Evidence")
Interventions = Annotated[
    list[str] | None,
    _evidence(
        "--do", metavar="VAR=LABEL", help="Set a variable, and cut it from its parents. May be repeated."
    ),
]


class LoadOptions(NamedTuple):
    """The options that say how to read a model's file, which are the keywords of `load`."""

    normalize: Annotated[bool, Option(help="Divide each row by its sum, as for counts.")] = False
    parent_order: Annotated[
        Literal["standard", "reversed"] | None,
        Option(help="For UAI BAYES and XDSL files. aGrUM writes them reversed."),
    ] = None
    encoding: Encoding = None
    recall: Annotated[
        bool, Option(help="Let decisions in XMLBIF and NET files know what earlier ones knew.")
    ] = False
    mission_time: Annotated[
        float | None, Option(metavar="HOURS", help="For the failure rates of an Open-PSA fault tree.")
    ] = None


class ModelFile:
    """The arguments of every command that reads one model.

    For a decision `network`, `model` is the one under the best policy, and `named` serves to look names up.
    """

    def __init__(
        self,
        model: Annotated[
            Path,
            Argument(
                metavar="MODEL", help="A model file: BIF, XMLBIF, NET, XDSL, DNE, Open-PSA, UAI, JSON..."
            ),
        ],
        options: LoadOptions,
    ) -> None:
        self.path, self.encoding, context = model, options.encoding, get_current_context()
        if context.params.get("saved_evidence"):
            warnings.filterwarnings("ignore", ".*findings were saved on")
        if "cases" in context.params:  # A command that reads a table takes the encoding for that.
            options = options._replace(encoding=None)
        loaded = load(model, **options._asdict())
        self.dynamic = loaded if isinstance(loaded, DynamicModel) else None
        loaded = programs_of(loaded).template.network if isinstance(loaded, DynamicModel) else loaded
        self.network = loaded if isinstance(loaded, DecisionNetwork) else None
        self.named = chance_model_of(loaded) if isinstance(loaded, DecisionNetwork) else loaded

    @cached_property
    def model(self) -> Model:
        """The model to question."""
        return self.model_within({})

    def model_within(self, limits: dict[str, Any]) -> Model:
        """The model to query. A decision network is first solved, within `limits`."""
        self.refuse_time()
        if self.network and self.network.decisions:
            return _announced(self.network, {}, {}, limits).strategy.model
        return self.named

    def refuse_time(self) -> None:
        """Raise `ModelError` if the model is dynamic, as most commands require."""
        if self.dynamic:
            raise ModelError(
                f"{self.path}: is a dynamic model. Use sepset track, or write out some steps of it with "
                "sepset convert --unroll STEPS"
            )


class PlannedModel:
    """A model, and the arguments that say how to plan and run."""

    def __init__(
        self,
        source: ModelFile,
        order: Annotated[
            str | None,
            planning_option(
                "METHOD|VAR,...|FILE.td", f"An elimination order, or one of: {', '.join(METHODS)}."
            ),
        ] = None,
        memory: Memory = None,
        threads: Threads = None,
        work_limit: WorkLimit = WORK_LIMIT,
        scheduler: Annotated[
            str | None, planning_option("ADDRESS", "A Dask scheduler, to run slices and blocks of rows on.")
        ] = None,
    ) -> None:
        self.file = source
        self.limits: dict[str, Any] = {
            "memory": memory,
            "threads": threads,
            "work_limit": work_limit,
            "executor": get_current_context().with_resource(connect(scheduler)) if scheduler else None,
        }
        self.options: dict[str, Any] = self.limits | {
            "order": typed_names.order_of(source.named, order, source.encoding)
        }
        self.progress = get_current_context().with_resource(progress_bar("Working"))


class Query:
    """A model, and the arguments that give evidence."""

    def __init__(
        self,
        source: PlannedModel,
        evidence: Annotated[
            list[str] | None,
            _evidence(
                "--evidence",
                "-e",
                metavar="VAR=LABEL",
                help="A label, or a number if it is real or has intervals. May be repeated.",
            ),
        ] = None,
        one_of: Annotated[
            list[str] | None,
            _evidence(metavar="VAR=LABEL,...", help="The labels that a variable may have."),
        ] = None,
        likelihood: Annotated[
            list[str] | None,
            _evidence(metavar="VAR=WEIGHT,...", help="A weight for each label, in order."),
        ] = None,
        evidence_file: Annotated[
            list[Path] | None,
            _evidence(metavar="FILE", help="A UAI or JSON evidence file."),
        ] = None,
        saved_evidence: Annotated[
            bool, _evidence(help="Apply the findings saved in the model's file.")
        ] = False,
        do: Interventions = None,
    ) -> None:
        self.file = file = source.file
        if do or evidence or one_of or likelihood or evidence_file:
            file.refuse_time()
        self.named = typed_names.intervened(file.named, do)
        self.network = file.network and typed_names.intervened(file.network, do)
        self.limits, self.options, self.progress = source.limits, source.options, source.progress
        from_files = [
            finding
            for path in evidence_file or ()
            for finding in load_evidence(path, self.named, encoding=file.encoding).items()
        ]
        from_files += self.named.saved_evidence.items() if saved_evidence else ()
        self.findings = typed_names.findings_of(self.named, from_files, evidence or (), one_of or ())
        self.likelihoods = typed_names.likelihoods_of(self.named, likelihood or ())

    @cached_property
    def best_policy(self) -> BestPolicy | None:
        """The best policy under the evidence, or None if the model has no decisions."""
        if self.network and self.network.decisions:
            return _announced(self.network, self.findings, self.likelihoods, self.limits)
        return None

    @property
    def model(self) -> Model:
        """The model to question."""
        self.file.refuse_time()
        return self.best_policy.posterior.model if self.best_policy else self.named

    def posterior(self) -> Posterior:
        """The model under the evidence."""
        return infer(self.model, self.findings, self.likelihoods, **self.options, progress=self.progress)

    @property
    def informed(self) -> set[Name]:
        """The variables that have evidence of any kind."""
        return {*self.findings, *self.likelihoods}


def _announced(
    network: DecisionNetwork, findings: Findings, likelihoods: Likelihoods, limits: dict[str, Any]
) -> BestPolicy:
    best = BestPolicy(network, findings, likelihoods, **limits)
    known = [name for name in {**findings, **likelihoods} if name not in best.outcomes]
    given = f" given {joined(known)}" if known else ""
    tell(
        f"answering under the best policy{given}, with expected "
        f"utility {best.strategy.expected_utility:.10g}; `sepset decide` shows it"
    )
    return best
