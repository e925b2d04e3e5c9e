"""Messages on standard error, in which the library's keywords become flags."""

import re
import sys

from sepset.model.printing import printable

# The library's messages name its keywords, as in "raise memory=", and here each is spelled as its flag.
_OTHER_FLAGS = {"columns": "column", "executor": "scheduler", "likelihoods": "likelihood", "tiers": "tier"}
_KEYWORDS = (
    "encoding|ignore|max_iterations|memory|method|normalize|parent_order|penalty|prior|seconds|sheet|"
    "work_limit|categorical|confidence|cuts|equivalent_sample_size|fixed|forbidden|labels|max_treewidth|"
    "as_numbers|required|score|target|update|decimal|header|missing|names|sequence|time|weights|recall|"
    "mission_time|on|max_parents|resamples|by"
)
_ANY_KEYWORD = "|".join([_KEYWORDS, *_OTHER_FLAGS])
_KEYWORD = re.compile(rf"(?<= )(?:({_ANY_KEYWORD})=(?:True|'([\w-]+)')?|model\.saved_evidence)(?=[\s.,;)]|$)")


def with_flags(message: str) -> str:
    """A message with each keyword, such as `memory=`, replaced by its flag."""
    return _KEYWORD.sub(_as_flag, message).replace(" with approximate()", " with --approximate SECONDS")


def _as_flag(found: re.Match[str]) -> str:
    keyword = found[1] or "saved_evidence"
    return f"--{_OTHER_FLAGS.get(keyword, keyword.replace('_', '-'))}" + (f" {found[2]}" if found[2] else "")


def tell(message: str) -> None:
    """Print one line on standard error."""
    print(f"sepset: {printable(message)}", file=sys.stderr)


def fail(shortfall: str) -> None:
    """Print what could not be done, and exit with status 1. Partial output has been written."""
    tell(with_flags(shortfall))
    sys.exit(1)
