"""The options of `learn` that choose how a signal becomes symbols."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from pfsastore.cli.options.common import Option
from pfsastore.errors import OptionError

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.symbolize.base import Symbolizer

NAMES = "quantile", "uniform", "edges", "sax", "wavelet", "gmm", "sfnn"
_OWNERS = {
    "edges": "edges",
    "window": "gmm",
    "normalize": "gmm",
    "segment": "sax",
    "wavelet": "wavelet",
    "scales": "wavelet",
    "dimension": "sfnn",
}
_option = partial(Option, section="From signal to symbols", default=None)


def _lengths(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("Give whole numbers, as in 100 or 25,100.") from None


@_option(
    "--symbolizer KIND",
    f"{', '.join(NAMES)}. An option below implies its own kind.",
    type=click.Choice(NAMES),
)
@_option("--symbols -k k N", "The number of symbols.")
@_option("--edges X,Y", "edges: where to cut, as in 0.70,0.77.")
@_option("--window N,M", "gmm: the samples in a window, or several lengths.", type=_lengths)
@_option("--normalize/--no-normalize", "gmm: whether only a window's shape counts.")
@_option("--segment N", "sax: the samples averaged for a symbol.")
@_option("--wavelet NAME", "wavelet: its name, such as mexh or db4.")
@_option("--scales X,Y", "wavelet: the scales, if not the dominant ones.")
@_option("--dimension N", "sfnn: the samples in a delay vector.")
class Symbols:
    def __init__(self, symbolizer: str | None, k: int | None, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self._kind, self._k = symbolizer or next(map(_OWNERS.get, given), None), k
        for name, text in given.items():
            if (owner := _OWNERS[name]) != self._kind:
                raise OptionError(
                    f"--{name} is an option of the {owner} symbolizer, not of {self._kind}.",
                    "Give the options of one symbolizer.",
                )
            if name in ("edges", "scales"):
                given[name] = _numbers(name, text)
        if self._kind == "edges" and (not given or k is not None):
            raise OptionError(
                "The edges symbolizer takes its edges and nothing else.",
                "Give --edges, as in --edges 0.70,0.77, and no -k.",
            )
        self._keywords = {"length" if name == "window" else name: v for name, v in given.items()}

    def build(self, data: Dataset, method: str | None, seed: int) -> Symbolizer | None:
        """The symbolizer asked for, or None. `-k` alone sizes the default one of `method`."""
        from pfsastore.learning.methods import catalog
        from pfsastore.symbolize.kinds import KINDS, default_symbolizer

        if self._kind is None:
            usual = catalog.method(method).symbolizer
            return None if self._k is None else default_symbolizer(data, usual, seed, self._k)
        more = {"k": self._k, "seed": seed % 2**32 if self._kind == "gmm" else None}
        given = {name: value for name, value in more.items() if value is not None}
        return KINDS[self._kind](**self._keywords, **given)


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        hint = "Give numbers with commas between them, as in 2,8."
        raise OptionError(f"--{name} is {text!r}.", hint) from None
