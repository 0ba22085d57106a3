"""How the members of a bank read a signal: on a sample of bounded size, and in several phases.

A member takes a symbol every `scale` samples, and where those fall in a pattern is chance. So it
learns from, and judges, up to four interleaved chains of symbols.
"""

from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.dataset import Dataset
from pfsastore.model.model import Model
from pfsastore.symbolize.base import as_signal
from pfsastore.symbolize.filtered import HUGE, Filtered

PHASES = 4
DEPTH = 4
"""The most symbols that a member remembers."""


def step_of(scale: int) -> int:
    """The samples from a symbol of one chain to that of the next."""
    return scale // PHASES if scale % PHASES == 0 else 1 if scale < PHASES else scale


def filter_of(member: Model) -> Filtered:
    assert isinstance(member.symbolizer, Filtered)
    return member.symbolizer


def table_of(dataset: Dataset) -> Array:
    """A signal's values as samples by channels."""
    values = as_signal(dataset).values
    return values if values.ndim == 2 else values[:, None]


def part_edges(n: int, n_parts: int) -> Ints:
    """Where each of some equal parts of `n` values starts, and then `n`."""
    return np.arange(n_parts + 1) * n // n_parts


class Sample(NamedTuple):
    """A block of each part of some data, as sequences. Blocks that touch are one."""

    rows: Ints
    bounds: Ints
    """Where each sequence begins among the rows, and then their number."""
    edges: Ints
    """The same for each part."""

    @classmethod
    def of(cls, offsets: Ints, edges: Ints, block: int, centres: Ints | None = None) -> "Sample":
        """`offsets` and `edges` are where the data's sequences and parts begin."""
        lengths = np.minimum(np.diff(edges), block)
        starts = edges[:-1] if centres is None else centres - block // 2
        starts = starts.clip(edges[:-1], edges[1:] - lengths)
        firsts = np.append(0, lengths.cumsum())
        rows = np.repeat(starts - firsts[:-1], lengths) + np.arange(firsts[-1])
        jumps = firsts[1:-1][starts[1:] > (starts + lengths)[:-1]]
        bounds = np.union1d(np.searchsorted(rows, offsets), np.append(jumps, [0, len(rows)]))
        return cls(rows, bounds, firsts)


class Columns(dict[int, Floats]):
    """The sampled rows of each channel that is asked for. An infinite value counts as missing."""

    def __init__(self, table: Array, rows: Ints) -> None:
        self._table, self._rows = table, rows

    def __missing__(self, channel: int) -> Floats:
        values = self._table[:, channel][self._rows].astype(np.float64, copy=False)
        values[np.isinf(values)] = np.nan
        self[channel] = values.clip(-HUGE, HUGE, out=values)
        return self[channel]


def completed(machine: Machine) -> Ints:
    """A member's transitions. One that it lacks leads where its symbol most often does from the
    states whose past ends most like this one's."""
    n, n_symbols = machine.delta.shape
    words = np.array(
        [[-1] * (DEPTH - len(w := (c or ())[-DEPTH:])) + list(w) for c in machine.contexts]
    )
    flows, symbols = machine.flows, np.arange(n_symbols)
    delta, alike = np.zeros_like(machine.delta, np.int64), np.zeros(n, np.int64)
    for back in range(1, DEPTH + 1):
        order = np.lexsort((flows.T, np.tile(alike, (n_symbols, 1))))
        heaviest = order[:, np.bincount(alike).cumsum()[alike] - 1].T
        targets = machine.delta[heaviest, symbols]
        delta = np.where(targets >= 0, targets, delta)
        alike = np.unique(alike * (n_symbols + 1) + words[:, -back], return_inverse=True)[1]
    return np.where(machine.delta >= 0, machine.delta, delta)
