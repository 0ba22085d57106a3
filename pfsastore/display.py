"""How the library's values show in a notebook."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    """A mixin for values that show as HTML. The package's root supplies the renderer, since the
    templates lie layers above these values."""

    __slots__ = ()
    _render: ClassVar[Callable[[Any], str]]

    def _repr_html_(self) -> str:
        return Displayed._render(self)
