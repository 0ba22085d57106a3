"""The options of `learn` that choose how a signal becomes symbols."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from pfsastore.cli.options.groups import OptionGroup
from pfsastore.errors import OptionError
from pfsastore.symbolize.kinds import KINDS, default_symbolizer

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.symbolize.base import Symbolizer

_NAMES = [kind for kind in KINDS if kind != "filtered"]  # that one is for the members of a bank


def _option(*flags: str, **settings: Any) -> Any:
    return Option(*flags, **settings, rich_help_panel="From signal to symbols")


def _kind(name: str) -> str:
    if name not in _NAMES:
        raise BadParameter(f"{name!r} is not one of {', '.join(_NAMES)}.")
    return name


def _lengths(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter("Give whole numbers, as in 100 or 25,100.") from None


class SymbolizerOptions(OptionGroup):
    symbolizer: Annotated[
        str | None,
        _option(
            metavar="KIND",
            parser=_kind,
            help=f"{', '.join(_NAMES)}. An option below implies its own kind.",
        ),
    ] = None
    k: Annotated[int | None, _option("--symbols", "-k", help="The number of symbols.")] = None
    edges: Annotated[
        str | None, _option(metavar="X,Y", help="edges: where to cut, as in 0.70,0.77.")
    ] = None
    window: Annotated[
        Any,
        _option(
            metavar="N,M", parser=_lengths, help="gmm: the samples in a window, or several lengths."
        ),
    ] = None
    normalize: Annotated[
        bool | None,
        _option("--normalize/--no-normalize", help="gmm: whether only a window's shape counts."),
    ] = None
    segment: Annotated[int | None, _option(help="sax: the samples averaged for a symbol.")] = None
    wavelet: Annotated[
        str | None, _option(metavar="NAME", help="wavelet: its name, such as mexh or db4.")
    ] = None
    scales: Annotated[
        str | None, _option(metavar="X,Y", help="wavelet: the scales, if not the dominant ones.")
    ] = None
    dimension: Annotated[int | None, _option(help="sfnn: the samples in a delay vector.")] = None

    def build(self, data: Dataset, method: str | None = None, seed: int = 0) -> Symbolizer | None:
        """The symbolizer asked for, or None. `-k` alone sizes the default one of `method`."""
        from pfsastore.learning.methods import catalog

        given = [entry for entry in self._particular() if entry[3] is not None]
        if self.symbolizer is None and not given:
            usual = catalog.method(method).symbolizer
            return None if self.k is None else default_symbolizer(data, usual, seed, self.k)
        kind = self.symbolizer or given[0][1]
        for flag, owner, _, _ in given:
            if owner != kind:
                raise OptionError(
                    f"{flag} is an option of the {owner} symbolizer, not of {kind}.",
                    "Give the options of one symbolizer.",
                )
        arguments = {name: value for _, _, name, value in given}
        if kind == "edges" and (self.edges is None or self.k is not None):
            raise OptionError(
                "The edges symbolizer takes its edges and nothing else.",
                "Give --edges, as in --edges 0.70,0.77, and no -k.",
            )
        if self.k is not None:
            arguments["k"] = self.k
        if kind == "gmm":
            arguments["seed"] = seed % 2**32
        return KINDS[kind](**arguments)

    def _particular(self) -> list[tuple[str, str, str, Any]]:
        """Each option that one symbolizer has: its flag, that kind, its keyword and its value."""
        return [
            ("--edges", "edges", "edges", _numbers("--edges", self.edges)),
            ("--window", "gmm", "length", self.window),
            ("--normalize", "gmm", "normalize", self.normalize),
            ("--segment", "sax", "segment", self.segment),
            ("--wavelet", "wavelet", "wavelet", self.wavelet),
            ("--scales", "wavelet", "scales", _numbers("--scales", self.scales)),
            ("--dimension", "sfnn", "dimension", self.dimension),
        ]


def _numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise OptionError(
            f"{flag} is {text!r}.",
            "Give numbers with commas between them, as in 2,8.",
        ) from None
