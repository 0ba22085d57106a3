"""How the members of a bank read a signal: on a sample of bounded size, and in several phases.

A member takes a symbol every `scale` samples, and where those fall in a pattern is chance. So it
learns from, and judges, up to four interleaved chains of symbols.
"""

import math
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from pfsastore.arrays import Array, Floats, Ints
from pfsastore.automaton.machine import Machine
from pfsastore.automaton.smoothing import Smoothed
from pfsastore.compiled import kernel
from pfsastore.data.dataset import Dataset
from pfsastore.model.model import Model
from pfsastore.symbolize.base import as_signal
from pfsastore.symbolize.filtered import HUGE, Filtered

PHASES = 4
DEPTH = 4
"""The most symbols that a member remembers."""
_PHASE, _KNOWN, CHAINS = PHASES, PHASES + 1, PHASES + 2
"""A member's place in a stream is the state of each chain, the chain that comes next, and how many
values have come since a gap."""
_SLIP = 64  # symbols between slips, of which a context of five then seldom holds one


def step_of(scale: int) -> int:
    """The samples from a symbol of one chain to that of the next."""
    return scale // PHASES if scale % PHASES == 0 else 1 if scale < PHASES else scale


def slipping_ends(reads: Filtered, sequences: Ints) -> tuple[Ints, Ints]:
    """`Filtered.ends` for chains that slip a sample now and then, to visit the phases between."""
    ends, bounds = reads.ends(sequences, step := step_of(reads.scale))
    if step > 1:
        slips = (np.arange(len(ends) // _SLIP + 1) % step).repeat(_SLIP)[: len(ends)]
        ends = np.minimum(ends + slips, (sequences[1:] - 1).repeat(np.diff(bounds)))
    return ends, bounds


def transitions_of(member: Model, series: Floats, bounds: Ints) -> Ints:
    """What `follow` gives for sequences of filtered values. It makes the first of each a gap."""
    reads, taken = filter_of(member), np.empty(len(series), np.int64)
    series[bounds[bounds < len(series)][1:]] = np.nan
    phases, chains = reads.scale // step_of(reads.scale), np.zeros(CHAINS, np.int64)
    follow(series, reads.edges.copy(), member.member_tables.following, phases, chains, taken)
    return taken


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
        lengths = np.minimum(edges[1:] - edges[:-1], block)
        starts = edges[:-1] if centres is None else centres - block // 2
        starts = starts.clip(edges[:-1], edges[1:] - lengths)
        firsts = np.append(0, lengths.cumsum())
        rows = np.repeat(starts - firsts[:-1], lengths) + np.arange(firsts[-1])
        jumps = firsts[1:-1][starts[1:] > (starts + lengths)[:-1]]
        begins = np.zeros(len(rows) + 1, bool)
        begins[rows.searchsorted(offsets)] = begins[jumps] = begins[[0, -1]] = True
        return cls(rows, begins.nonzero()[0], firsts)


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
    pasts = [context[::-1] if context else () for context in machine.contexts]
    order = sorted(range(len(pasts)), key=pasts.__getitem__)
    columns = [*zip_longest(*map(pasts.__getitem__, order), fillvalue=-1)][:DEPTH]
    words = np.fromiter(chain(*columns), np.int64).reshape(len(columns), len(order))
    delta = machine.delta.astype(np.int64)
    _complete(delta, np.array(machine.flows, np.float64), np.array(order), words)
    return delta


class MemberTables(NamedTuple):
    """A member laid out for `follow`: by transition, which is `row * n_symbols + symbol`."""

    following: Ints
    """The first transition of its target."""
    bits: Floats

    @classmethod
    def of(cls, machine: Machine) -> "MemberTables":
        chances = Smoothed.of(machine).table(machine.edges)
        return cls(completed(machine).ravel() * chances.shape[1], 0.0 - np.log2(chances.ravel()))


@kernel(steps=lambda delta, *_: 2 * DEPTH * delta.size, views=True)
def _complete(delta: Ints, flows: Floats, order: Ints, words: Ints) -> None:
    """The columns of `words` are the pasts of the states in `order`, newest symbol first."""
    for depth in range(max(len(words) - 1, 0), -1, -1):
        first = 0
        for stop in range(1, len(order) + 1):
            alike = stop < len(order)
            for back in range(depth):
                alike = alike and words[back, stop] == words[back, first]
            if alike:
                continue
            for symbol in range(delta.shape[1]):
                heaviest = order[first]
                for i in range(first, stop):
                    if flows[order[i], symbol] > flows[heaviest, symbol]:
                        heaviest = order[i]
                for i in range(first, stop):
                    if delta[order[i], symbol] < 0:
                        target = delta[heaviest, symbol]
                        delta[order[i], symbol] = target if depth else max(target, 0)
            first = stop


@kernel(
    steps=lambda values, edges, *_: len(values) * (len(edges) + 8) // 4, views=True, inline=True
)
def follow(
    values: Floats, edges: Floats, following: Ints, phases: int, chains: Ints, taken: Ints
) -> None:
    """Cut filtered values into cells and walk a member along them, in interleaved chains.

    `taken` gets each value's transition, or -1 until enough symbols have come to fix the state.
    """
    phase, known = chains[_PHASE], chains[_KNOWN]
    for k in range(len(values)):
        known, transition = 0 if math.isnan(values[k]) else known + 1, chains[phase]
        if known:
            for edge in range(len(edges)):
                transition += values[k] >= edges[edge]
            chains[phase] = following[transition]
        taken[k] = transition if known > DEPTH * phases else -1
        phase = phase + 1 if phase + 1 < phases else 0
    chains[_PHASE], chains[_KNOWN] = phase, known
