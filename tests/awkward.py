"""A model whose names and labels would act as markup, if any view let them."""

import sepset

# Each with the text that a reader should see.
SHOWN = {
    "</script><img src=x onerror=alert(1)>": "</script><img src=x onerror=alert(1)>",
    "say \"yes\" or 'no'": "say \"yes\" or 'no'",
    "back\\N\\l\\": "back\\N\\l\\",
    "[red]x[/red]": "[red]x[/red]",
    "日本語": "日本語",
    "&amp;<b>-->]]>": "&amp;<b>-->]]>",
    "{{7*7}}": "{{7*7}}",
    "\x1b[31m\n\x00": "\\x1b[31m\\n\\x00",
}
NAMES = list(SHOWN)
MODEL = sepset.Model.bayesian(
    {name: [f"{name}!", ""] for name in NAMES},
    [sepset.Factor(NAMES[:1], [0.5, 0.5])]
    + [sepset.Factor([NAMES[at // 2], name], [[0.9, 0.1], [0.3, 0.7]]) for at, name in enumerate(NAMES[1:])],
)
