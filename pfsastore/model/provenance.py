"""Where a model came from: the calls that made it, and the data that it has seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from pfsastore.errors import StoreError
from pfsastore.version import VERSION


class Piece(NamedTuple):
    """One file, or the data of one call that came from no file."""

    digest: str
    length: int
    """The number of values."""
    source: str | None = None
    """The file's name, without its folder."""
    read_options: Mapping[str, Any] | None = None
    """The keywords with which `ps.read` gives this data from that file."""
    counted: bool = True
    """False for data that the model was only measured against."""

    def __str__(self) -> str:
        return f"{self.length:,} values from {self.source or f'data {self.digest[:12]}'}"


@dataclass(frozen=True)
class Provenance:
    """What made a run. Every field is a JSON value."""

    operation: str = "given"
    """`learn`, `reduce`, `merge`, `split`, `update` or `revert`; `given` for a bare machine."""
    method: str = "given"
    """The method that learnt the model. A run that continues from a model keeps its method."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """That method's options, with the defaults filled in."""
    seed: int | None = None
    package_version: str = VERSION
    data_digest: str | None = None
    """With `data_length` and `source`, the data that was counted last. `data` lists all."""
    data_length: int | None = None
    source: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the run noted, such as the symbols it `skipped` or the learners it `compared`, and:

    - `origin`: the `ref` and `digest` of the stored version that it came from or was learnt like;
    - `calls`: the operations since then, with their arguments, for `reproduce`;
    - `result`: the d that was measured on the run's last machine;
    - `estimated`: the most symbols that may be counted in the wrong state, if a reduction had to
      estimate counts;
    - `pieces`: the data, as dicts of `Piece`. A store leaves out the first `earlier_pieces` of
      them, which are the origin's, so that each is stored once.
    """

    @property
    def data(self) -> list[Piece]:
        """Every piece of data in the counts, oldest first."""
        return [piece for piece in self.pieces if piece.counted]

    @property
    def measured(self) -> list[Piece]:
        """The data that was only measured against, as by `reduce(model, data=held_out)`."""
        return [piece for piece in self.pieces if not piece.counted]

    @property
    def pieces(self) -> list[Piece]:
        if self.details.get("earlier_pieces"):
            raise StoreError(
                "This provenance has left its store, and lists only what its own run added.",
                "store.version(ref) and store.load(ref) give all of it.",
            )
        return [Piece(**piece) for piece in self.listed]

    @property
    def listed(self) -> list[dict[str, Any]]:
        """The pieces that this record holds. One of format 1 names only its run's own data."""
        if "pieces" in self.details or self.data_digest is None:
            return list(self.details.get("pieces", ()))
        return [Piece(self.data_digest, self.data_length or 0, self.source)._asdict()]

    def with_pieces(self, pieces: Iterable[Mapping[str, Any]], earlier: int = 0) -> Self:
        """A copy that lists these pieces, after so many `earlier` ones of its origin."""
        details = {**self.details, "pieces": list(pieces), "earlier_pieces": earlier}
        if not earlier:
            del details["earlier_pieces"]
        return replace(self, details=details)
