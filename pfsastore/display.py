"""How the library's values show in a notebook."""

from importlib import import_module


class Displayed:
    """A mixin for values that `pfsastore.web.notebook` can render.

    The renderer is found by name when a notebook asks, since it lies layers above these values.
    """

    __slots__ = ()

    def _repr_html_(self) -> str:
        return str(import_module("pfsastore.web.notebook").html(self))
