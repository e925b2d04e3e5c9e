"""The hook by which a notebook shows an object."""


class Displayed:
    """Appears in a notebook as a table or a picture."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from sepset.views.notebook import display

        return display(self)
