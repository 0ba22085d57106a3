"""What anomaly detection returns. Every score is scaled so that 1 is its threshold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.data.alphabet import Symbol
from pfsastore.errors import OptionError, option

KINDS = ("stuck", "range", "novel", "surprise", "level", "predictable", "long")
"""A stretch of several kinds is named for the first, which says most about its cause."""


class Transition(NamedTuple):
    """A transition that a stretch took `times` times, first at `position`, for `bits` in all."""

    state: int
    label: str
    symbol: Symbol
    times: int
    bits: float
    position: int


@dataclass(frozen=True)
class Anomaly:
    """The samples `start:stop`. Positions in several sequences count them end to end."""

    start: int
    stop: int
    score: float
    kind: str
    kinds: tuple[str, ...]
    detail: str
    """What was seen, as a sentence."""
    peak: int = field(default=0, repr=False)
    """The sample with most evidence against it."""
    channel: str | None = field(default=None, repr=False)
    """The name of the channel that `detail` speaks of, or else its position; None for symbols."""
    members: tuple[str, ...] = field(default=(), repr=False)
    """The members of the bank that raised it, worst first."""
    start_time: Any = field(default=None, repr=False)
    stop_time: Any = field(default=None, repr=False)
    """The time of the stretch's last sample."""
    case: Any = field(default=None, repr=False)
    """Among several sequences, this one's case id, or else its index."""
    transitions: tuple[Transition, ...] = field(default=(), repr=False)
    """Those that cost the most bits, costliest first."""
    ref: str | None = field(default=None, repr=False)
    digest: str | None = field(default=None, repr=False)


@dataclass(eq=False)
class Scores:
    """Scores for the samples from `start` on. Each judges its sample and those just before.

    A sample to which no symbol belongs has NaN for its surprisal.
    """

    start: int
    surprisal: Floats
    threshold: float
    ref: str | None
    digest: str | None
    _table: Floats
    _rows: Mapping[str, int]
    _events: Array
    """Whether an alarm opened at each sample, and whether one closed."""

    @property
    def by_kind(self) -> dict[str, Floats]:
        """The scores of each kind that is looked for."""
        return {kind: self._table[row] for kind, row in self._rows.items()}

    @property
    def opened(self) -> list[int]:
        """The samples, counted from the stream's start, at which a new alarm opened."""
        return [self.start + place for place in self._events[0].nonzero()[0].tolist()]

    @property
    def closed(self) -> list[int]:
        """Those at which an alarm closed. One that worsens closes as the next opens."""
        return [self.start + place for place in self._events[1].nonzero()[0].tolist()]

    @cached_property
    def worst(self) -> Floats:
        """The highest score of any kind at each sample."""
        return reduce(np.fmax, self.by_kind.values(), np.full(len(self), np.nan))

    @property
    def flagged(self) -> Array:
        """Whether each sample scores above the threshold."""
        return self.worst > self.threshold

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds that raise an alarm at any of these samples."""
        return in_order(k for k, values in self.by_kind.items() if (values > self.threshold).any())

    def __len__(self) -> int:
        return len(self.surprisal)

    def __repr__(self) -> str:
        span = f"{self.start:,} to {self.start + len(self):,}"
        return f"<Scores of samples {span}: {np.count_nonzero(self.flagged):,} flagged>"


def in_order(kinds: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(kinds), key=KINDS.index))


def chosen_kinds(kinds: Iterable[str] | None) -> tuple[str, ...]:
    """The option `kinds`, checked."""
    if kinds is None:
        return KINDS
    given = list(kinds) if isinstance(kinds, Iterable) and not isinstance(kinds, str) else [kinds]
    if not given or any(kind not in KINDS for kind in given):
        raise OptionError(option("kinds") + f" is {kinds!r}.", f"Choose from {', '.join(KINDS)}.")
    return in_order(given)
