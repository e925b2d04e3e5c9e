"""Names and labels in JSON: a list is a tuple, and an object is an interval or a time of pandas."""

import json
import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from sepset.model.intervals import Intervals, intervals_between
from sepset.runtime.errors import FormatError, ModelError, listing
from sepset.runtime.extras import require_extra

_FORMS = ({"interval", "closed"}, {"timestamp"}, {"timedelta"})


def check_keys(entry: object, what: str, needed: set[str], optional: set[str]) -> None:
    """Raise `ModelError` unless `entry` is an object with the `needed` keys, and only `optional` others."""
    if not isinstance(entry, dict) or not needed <= entry.keys() <= needed | optional:
        has = listing(entry) if isinstance(entry, dict) else "none"
        if isinstance(entry, dict) and (unknown := sorted(entry.keys() - needed - optional)):
            has = f"the unknown key {unknown[0][:40]!r}"
        raise ModelError(f"{what} needs the keys {listing(sorted(needed))}, and has {has}")


def dump(value: object) -> str:
    """JSON on one line."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    except ValueError as error:
        raise FormatError(str(error)) from None


def dump_labels(labels: Any) -> str:
    """A variable's labels: a list, an object if they are `Intervals`, or "real" in place of any."""
    if labels is float:
        return dump("real")
    if not isinstance(labels, Intervals):
        return dump(labels)
    bounds = [bound if math.isfinite(bound) else str(bound) for bound in labels.bounds]
    return dump(
        {"bounds": bounds, "labels": labels}
        | ({"closed": "right"} if labels.closed == "right" else {})
        | ({"means": labels.means, "extent": labels.extent} if labels.means else {})
    )


def labels_of(given: Any) -> Any:
    """A variable's labels, `Intervals` or count of states, from parsed JSON."""
    if given == "real":
        return float
    if not isinstance(given, dict) or "bounds" not in given:
        return value_of(given)
    if unknown := sorted(given.keys() - {"bounds", "labels", "closed", "means", "extent"}):
        raise ModelError(f"intervals have the unknown key {unknown[0][:40]!r}")
    bounds = [float(bound) if bound in ("inf", "-inf") else bound for bound in given["bounds"]]
    return intervals_between(
        bounds,
        value_of(given.get("labels")),
        given.get("closed", "left"),
        given.get("means"),
        given.get("extent"),
    )


def _plain(value: Any) -> object:
    if isinstance(value, np.bool_ | np.integer | np.float16 | np.float32) and value.dtype.kind != "m":
        return value.item()
    if pandas := sys.modules.get("pandas"):
        if isinstance(value, pandas.Interval):
            ends = [
                None if value.left == -math.inf else value.left,
                None if value.right == math.inf else value.right,
            ]
            return {"interval": ends, "closed": value.closed}
        if isinstance(value, pandas.Timestamp) and value.tz is None:
            return {"timestamp": value.isoformat()}
        if isinstance(value, pandas.Timedelta):
            return {"timedelta": str(value)}
    raise FormatError(
        f"JSON cannot hold {value!r}: names and labels must be text, numbers, pandas' intervals, "
        "its times without a zone, or tuples of them"
    )


def values_of(given: Iterable[Any]) -> list[Any]:
    """Apply `value_of` to each item, with a shortcut when all are text or numbers."""
    listed = list(given)
    return listed if {list, dict}.isdisjoint(map(type, listed)) else list(map(value_of, listed))


def value_of(given: Any) -> Any:
    """The name or label that parsed JSON stands for, or a tuple of them."""
    if isinstance(given, list):
        return tuple(map(value_of, given))
    if not isinstance(given, dict) or set(given) not in _FORMS:
        return given
    require_extra("pandas", None)
    import pandas as pd

    try:
        if "interval" in given:
            left, right = value_of(given["interval"])
            return pd.Interval(
                -math.inf if left is None else left, math.inf if right is None else right, given["closed"]
            )
        return pd.Timestamp(given["timestamp"]) if "timestamp" in given else pd.Timedelta(given["timedelta"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{dump(given)[:80]} is not a label: {error}") from None
