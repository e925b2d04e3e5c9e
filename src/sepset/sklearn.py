"""A scikit-learn classifier that learns a Bayesian network from a raw table."""

import warnings
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from sepset.cases.decimals import Decimals
from sepset.cases.reading import Reading
from sepset.cases.schema import Schema
from sepset.cases.table import table_of
from sepset.inference.batch.runner import Batch
from sepset.inference.batch.scoring import row_scorer
from sepset.inference.planner import REUSED, Planner
from sepset.inference.settings import check_settings
from sepset.learning.learn import learn_from
from sepset.learning.raw_table import LearnOptions, read_raw_table
from sepset.model.cells import UNKNOWN, UNOBSERVED
from sepset.model.frames import library_of
from sepset.model.model import Model, arrays_of
from sepset.model.notation import USUAL
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.extras import require_extra

require_extra("sklearn", "sklearn")
require_extra("pandas", "sklearn")

import pandas as pd  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)


class NetworkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classify by exact inference in a learned network. Columns may have labels, numbers and nulls.

    Parameters
    ----------
    structure
        As for `sepset.learn`. In a list of edges, the class is named after `y`, or else "target". The columns
        of an array are "x0", "x1" and so on.
    bins, cuts, categorical, labels, ignore, missing, decimal, prior
        As for `sepset.learn`, except that no column of numbers is dropped.
    score_name, equivalent_sample_size, max_treewidth, max_parents, required, forbidden, tiers
        The options of the structure "search". The first is `score` in `sepset.learn`.
    handle_unknown
        What to do with a label that was not seen in training: "warn" treats it as missing with a warning,
        "ignore" does so silently, and "error" raises an error. A word among numbers is always an error.

    Attributes
    ----------
    model_
        The network, which can be saved, drawn and asked any question.
    target_
        The name of its variable for the class, whose labels are the `classes_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> flowers, kinds = load_iris(return_X_y=True, as_frame=True)
    >>> NetworkClassifier().fit(flowers, kinds).predict(flowers.iloc[[0, 60, 120]])
    array([0, 1, 2])
    """

    # A classifier that was pickled without these has their defaults.
    missing: Any = None
    decimal: str | None = None
    max_parents: int | None = None
    tiers: Any = None
    _notation = USUAL

    def __init__(
        self,
        structure: Any = "auto",
        *,
        bins: int | None = None,
        cuts: Any = None,
        categorical: Any = (),
        labels: Any = None,
        ignore: Any = (),
        missing: Any = None,
        decimal: str | None = None,
        score_name: str | None = None,
        equivalent_sample_size: float | None = None,
        max_treewidth: int | None = None,
        max_parents: int | None = None,
        required: Any = None,
        forbidden: Any = None,
        tiers: Any = None,
        prior: float | str | None = "auto",
        handle_unknown: str = "warn",
    ) -> None:
        self.structure, self.bins, self.categorical, self.labels = structure, bins, categorical, labels
        self.ignore, self.score_name, self.equivalent_sample_size = ignore, score_name, equivalent_sample_size
        self.max_treewidth, self.required, self.forbidden = max_treewidth, required, forbidden
        self.cuts, self.prior, self.handle_unknown = cuts, prior, handle_unknown
        self.missing, self.decimal, self.max_parents, self.tiers = missing, decimal, max_parents, tiers

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the labels, the intervals, the edges and the tables, all from these rows alone."""
        if self.handle_unknown not in (choices := ("ignore", "warn", "error")):
            raise ModelError(f"handle_unknown must be one of {listing(choices)}, not {self.handle_unknown!r}")
        frame = self._frame(X, y=y, reset=True)
        table = table_of(frame)._replace(pandas_index=None)
        self._columns = table.names
        name = getattr(y, "name", None)
        self.target_ = name if isinstance(name, str) and name else "target"
        while self.target_ in self._columns:
            self.target_ += "_"
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise EvidenceError("Input y contains NaN: leave out the rows that have no class")
        check_classification_targets(y := check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        check_consistent_length(frame, y)
        self.classes_ = np.unique(y)
        if sample_weight is not None:
            sample_weight = _as_counts(sample_weight, len(y))
        given = self.get_params(deep=False)
        del given["handle_unknown"]
        given["score"] = given.pop("score_name")
        given["labels"] = {**(self.labels or {}), self.target_: self.classes_.tolist()}
        options = LearnOptions(target=self.target_, weights=sample_weight, **given)
        whole = table.with_column(self.target_, y.tolist())
        reading, wanted = read_raw_table(whole, options, keeps_numbers=True)
        self.model_ = cast(Model, learn_from(reading, wanted, options))
        # The notation is that of these rows, so that no row to predict changes the answer of another.
        self._notation = reading.schema.notation
        if len(self.model_.variables) == 1:
            raise EvidenceError(f"no column of X can be a variable; they are {listing(self._columns)}")
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each row's posterior over the `classes_`. Missing values are summed out."""
        check_is_fitted(self)
        table, variables = table_of(self._frame(X, reset=False)), arrays_of(self.model_).variables
        columns = {at: variables.position(name) for at, name in enumerate(self._columns) if name in variables}
        schema = Schema(variables, self._columns, Decimals(self._notation), columns, columns)
        ((batch, cases),) = Reading(schema, table)
        for states, (at, variable) in zip(cases.states, columns.items(), strict=True):
            if len(rows := np.flatnonzero(states == UNKNOWN)):
                cause = schema.readers[at].fault(variables.names[variable], batch.columns[at].cell(rows[0]))
                # Only a label can be new. As a gap, a number that cannot be read would be lost unseen.
                if self.handle_unknown == "error" or variables.labels[variable].bins:
                    raise EvidenceError(f"{table.place(rows[0])}: {cause}")
                if self.handle_unknown == "warn":
                    warnings.warn(
                        f"{table.place(rows[0])}: {cause}. Such cells are taken for gaps", stacklevel=2
                    )
                states[rows] = UNOBSERVED
        planner, count = Planner(self.model_, check_settings(variables, None), REUSED), len(batch.lines)
        scorer = row_scorer(planner, list(columns.values()), [variables.position(self.target_)], count)
        answers = scorer.run(Batch(cases.states))
        if len(impossible := np.flatnonzero(answers.log_weights == -np.inf)):
            raise EvidenceError(
                f"row {impossible[0]} (counting from 0) has probability zero in every class; raise prior="
            )
        return answers.rows

    def predict_log_proba(self, X: Any) -> Floats:
        """The natural logs of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _frame(self, X: Any, **checks: Any) -> Any:
        """A frame stays as it is, since an array would lose its columns' types."""
        try:
            library_of(X)
        except EvidenceError:
            is_listed = isinstance(X, list | tuple)  # NumPy would make text of numbers beside text.
            X = check_array(X, dtype=object if is_listed else None, ensure_all_finite=False, estimator=self)
            validate_data(self, X, skip_check_array=True, **checks)
            return pd.DataFrame(X, columns=[f"x{at}" for at in range(X.shape[1])]).infer_objects()
        if 0 in X.shape:
            raise EvidenceError(
                f"Found {X.shape[0]} sample(s) and {X.shape[1]} feature(s), while 1 of each is required"
            )
        validate_data(self, X, skip_check_array=True, **checks)
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _as_counts(sample_weight: Any, rows: int) -> Floats:
    """Weights by position. Those that average under 1 are shares, as in boosting, and are scaled to 1."""
    weights = np.full(rows, sample_weight) if np.isscalar(sample_weight) else np.asarray(sample_weight)
    mean = weights[weights > 0].mean() if weights.dtype.kind == "f" and (weights > 0).any() else 1
    return np.asarray(weights / min(mean, 1))
