"""The library's messages as a command tells them, with flags for keywords."""

import re
import sys

from typer import Exit

from sepset.model.printing import printable

# The library's messages name its keywords, as in "raise memory=", and here each is spelled as its flag.
_OTHER_FLAGS = {"columns": "column", "executor": "scheduler", "likelihoods": "likelihood"}
_KEYWORDS = (
    "encoding|ignore|max_iterations|memory|method|normalize|parent_order|penalty|prior|seconds|sheet|"
    "work_limit|categorical|confidence|cuts|equivalent_sample_size|fixed|forbidden|labels|max_treewidth|"
    "as_numbers|required|score|target|update|decimal|header|missing|names|sequence|time|weights|recall"
)
_ANY_KEYWORD = "|".join([_KEYWORDS, *_OTHER_FLAGS])
_KEYWORD = re.compile(rf"(?<= )(?:({_ANY_KEYWORD})=(?:True|'([\w-]+)')?|model\.saved_evidence)(?=[\s.,;)]|$)")


def with_flags(message: str) -> str:
    """A message as a user of the command needs it."""
    return _KEYWORD.sub(_as_flag, message)


def _as_flag(found: re.Match[str]) -> str:
    keyword = found[1] or "saved_evidence"
    return f"--{_OTHER_FLAGS.get(keyword, keyword.replace('_', '-'))}" + (f" {found[2]}" if found[2] else "")


def fail(shortfall: str) -> None:
    """End a command that has written what it could."""
    print(f"sepset: {with_flags(printable(shortfall))}", file=sys.stderr)
    raise Exit(1)
