"""The probabilistic finite state automaton."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints, frozen
from pfsastore.automaton import checks
from pfsastore.automaton.labels import readable_labels
from pfsastore.data.alphabet import END, Alphabet, as_alphabet, spell
from pfsastore.display import Displayed
from pfsastore.errors import MachineError, OptionError, option

if TYPE_CHECKING:
    import networkx as nx

    from pfsastore.automaton.chain import Path
    from pfsastore.automaton.intervals import Intervals

Context = tuple[int, ...]


class Transition(NamedTuple):
    """An edge of a machine, from one row to another, on a position in the alphabet."""

    source: int
    code: int
    target: int
    probability: float
    times: int | None
    """Its count, if the machine was learnt."""


class Edges(NamedTuple):
    """All the transitions of a machine as columns, by source and then by code."""

    sources: Ints
    codes: Ints
    targets: Ints
    probabilities: Floats
    counts: Ints | None

    @classmethod
    def counted(cls, sources: Ints, codes: Ints, targets: Ints, counts: Ints) -> Edges:
        """With the frequencies of `counts` as their probabilities."""
        return cls(sources, codes, targets, counts / np.bincount(sources, counts)[sources], counts)

    def in_order(self) -> Edges:
        order = np.lexsort((self.codes, self.sources))
        return Edges._make(None if column is None else column[order] for column in self)


def row_entropies(rows: Array) -> Floats:
    """For each row of weights w: -sum(w log2(w / sum(w))), its entropy times its total."""
    totals = rows.sum(axis=1, keepdims=True)
    shares = np.divide(totals, rows, out=np.ones(rows.shape), where=rows > 1e-300)
    return np.asarray((rows * np.log2(shares)).sum(axis=1))


def _some(names: tuple[Any, ...], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")


class Machine(Displayed):
    """A PFSA. It is checked when built, and never changes.

    `delta[q, s]` is the row of the state that follows state `q` on symbol `s`, or -1 for none.
    `morph[q, s]` is the probability that `q` emits `s`, a position in the `alphabet`. `counts`, in
    the same shape, are those whose frequencies `morph` holds. `state_ids`, `labels` and `contexts`
    each have an item for every row, and are made up if left out.

    >>> even = Machine("01", [[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]])
    >>> round(even.entropy_rate, 4), even.depth
    (0.6667, None)
    """

    alphabet: Alphabet
    state_ids: tuple[int, ...]
    """A rising id for each row. It stays the same until its state is split or merged."""
    stored_labels: tuple[str, ...]
    """The labels as they were given. Stores and exports keep these; people are shown `labels`."""
    contexts: tuple[Context | None, ...]
    """For a state that stands for one recent word: its codes, oldest first. Else None."""

    def __init__(
        self,
        alphabet: Iterable[Any],
        delta: ArrayLike,
        morph: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        state_ids: ArrayLike | None = None,
        labels: Iterable[str] | None = None,
        contexts: Iterable[Context | None] | None = None,
    ) -> None:
        symbols = as_alphabet(alphabet)
        delta = checks.table("delta", delta, len(symbols))
        morph = checks.table("morph", morph, len(symbols), delta)
        checks.targets_exist(symbols, delta)
        checks.rows_are_distributions(symbols, morph)
        checks.emissions_lead_somewhere(symbols, delta, morph)
        checks.traces_have_one_start(symbols, delta)
        if morph.itemsize < 8:
            morph = morph / morph.sum(axis=1, keepdims=True, dtype=np.float64)
        if counts is not None:
            counts = checks.table("counts", counts, len(symbols), delta)
            checks.counts_are_whole(symbols, counts)
            checks.counts_give_morph(symbols, counts, morph)
        self.__dict__.update(
            alphabet=symbols,
            delta=frozen(delta, np.int64),
            morph=frozen(morph + 0.0, np.float64),  # adding zero turns -0.0 into 0.0
            counts=None if counts is None else frozen(counts, np.int64),
        )
        self._name_states(state_ids, labels, contexts)

    def _name_states(
        self,
        state_ids: ArrayLike | None = None,
        labels: Iterable[str] | None = None,
        contexts: Iterable[Context | None] | None = None,
    ) -> None:
        ids = np.arange(self.n_states) if state_ids is None else np.asarray(state_ids)
        checks.ids_rise(ids, self.n_states)
        words = (None,) * self.n_states if contexts is None else tuple(contexts)
        checks.one_for_each_state("contexts", words, self.n_states)
        checks.contexts_are_words(words, len(self.alphabet))
        if labels is None and None in words:
            labels = (f"q{state}" for state in ids.tolist())
        elif labels is None:
            labels = spell((word for word in words if word is not None), self.alphabet)
        names = tuple(map(str, labels))
        checks.one_for_each_state("labels", names, self.n_states)
        self.__dict__.update(state_ids=tuple(ids.tolist()), stored_labels=names, contexts=words)

    @classmethod
    def from_counts(
        cls, alphabet: Iterable[Any], delta: ArrayLike, counts: ArrayLike, **names: Any
    ) -> Machine:
        """The machine whose probabilities are the plain frequencies of `counts` (Equation 4)."""
        symbols = as_alphabet(alphabet)
        table = checks.table("counts", counts, len(symbols))
        checks.counts_are_whole(symbols, table)
        return cls(symbols, delta, table / table.sum(axis=1, keepdims=True), counts=table, **names)

    @classmethod
    def of_edges(cls, alphabet: Alphabet, edges: Edges, **names: Any) -> Machine:
        """A learner's machine, from transitions that it knows to be sound.

        Its tables are filled in when they are first read. Most machines of a search never need
        them, and with thousands of symbols each would take hundreds of megabytes.
        """
        machine, n_states = cls.__new__(cls), edges.sources.item(-1) + 1
        limits.check_machine_size(n_states, len(alphabet))
        assert np.bincount(edges.sources).all(), "every state has a transition"
        machine.__dict__.update(alphabet=alphabet, n_states=n_states, edges=edges)
        machine._name_states(**names)
        return machine

    @cached_property
    def delta(self) -> Ints:
        return self._table(self.edges.targets, -1)

    @cached_property
    def morph(self) -> Floats:
        return self._table(self.edges.probabilities, 0)

    @cached_property
    def counts(self) -> Ints | None:
        return None if self.edges.counts is None else self._table(self.edges.counts, 0)

    def _table(self, values: Array, absent: int) -> Array:
        table = np.full((self.n_states, len(self.alphabet)), absent, values.dtype)
        table[self.edges.sources, self.edges.codes] = values
        return frozen(table, values.dtype)

    @cached_property
    def edges(self) -> Edges:
        """What the tables hold, without their empty cells."""
        rows, codes = cells = np.nonzero(self.delta >= 0)
        counts = None if self.counts is None else self.counts[cells]
        return Edges(rows.copy(), codes.copy(), self.delta[cells], self.morph[cells], counts)

    @cached_property
    def edge_flows(self) -> Floats:
        """`flows` for each of the edges."""
        edges = self.edges
        if edges.counts is None:
            return np.asarray(self.stationary[edges.sources] * edges.probabilities)
        return edges.counts.astype(np.float64)

    @cached_property
    def n_states(self) -> int:
        return len(self.delta)

    @property
    def traces(self) -> bool:
        """Whether this is a machine of traces, whose alphabet ends with END, or of a stream."""
        return self.alphabet[-1] is END

    @cached_property
    def start(self) -> int | None:
        """The row of the state in which a trace starts; None for a stream."""
        return int(self.delta[:, -1].max()) if self.traces else None

    def transitions(self) -> Iterator[Transition]:
        """Every transition, by row and then by symbol, those of probability 0 included."""
        absent = np.full(len(self.edges.codes), None)
        return map(Transition, *((absent if c is None else c).tolist() for c in self.edges))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A readable label for each row, distinct within this machine."""
        return readable_labels(self)

    def label(self, state: int) -> str:
        """The label of the `state` with this id."""
        row = bisect_left(self.state_ids, state)
        return self.labels[row if self.state_ids[row : row + 1] == (state,) else self.row(state)]

    def row(self, state: int | str) -> int:
        """The row of a `state`, given its id or its label."""
        names: tuple[Any, ...] = self.state_ids
        if isinstance(state, str):
            names = self.labels if state in self.labels else self.stored_labels
        found = names.count(state) if isinstance(state, Hashable) else 0
        if found == 1:
            return names.index(state)
        listed = _some(self.state_ids)
        problem = "several states labelled" if found else "no state"
        raise MachineError(f"The machine has {problem} {state!r}.", f"Its state ids are {listed}.")

    @cached_property
    def stationary(self) -> Floats:
        """The long-run share of each state. For a learnt machine, its share of the counts."""
        if self.counts is not None:
            totals = self.counts.sum(axis=1)
            return frozen(totals / totals.sum(), np.float64)
        from pfsastore.automaton.chain import solve_stationary

        return frozen(solve_stationary(self), np.float64)

    @cached_property
    def stationary_is_unique(self) -> bool:
        """False if the chain has several closed parts. Without counts, `stationary` is then the
        long-run average from a state chosen uniformly."""
        from pfsastore.automaton.components import closed_parts

        return bool(closed_parts(self)[1].sum() == 1)

    @cached_property
    def flows(self) -> Floats:
        """How much each transition is used: its count, or stationary probability times morph."""
        flows = self.stationary[:, None] * self.morph if self.counts is None else self.counts
        return frozen(flows, np.float64)

    @cached_property
    def entropy_rate(self) -> float:
        """Bits per symbol given the state (Equation 1 of Adenis, Mukherjee and Ray)."""
        flows = self.edge_flows
        bits = flows * np.log2(np.where(flows > 0, self.edges.probabilities, 1.0))
        return max(0.0, float(-bits.sum() / flows.sum()))

    @cached_property
    def complexity(self) -> float:
        """Statistical complexity: the entropy of the stationary vector, in bits."""
        return float(row_entropies(self.stationary[None])[0])

    @cached_property
    def depth(self) -> int | None:
        """How many symbols always determine the state; None if no number does."""
        from pfsastore.automaton.depth import depth

        return depth(self.delta)

    def code(self, symbol: Any) -> int:
        """The position of `symbol` in the alphabet."""
        if isinstance(symbol, Hashable) and symbol in self.alphabet:
            return self.alphabet.index(symbol)
        raise MachineError(
            f"The machine has no symbol {symbol!r}.", f"Its symbols are {_some(self.alphabet)}."
        )

    def path(self, a: int | str, b: int | str) -> Path | None:
        """The likeliest word from state `a` to state `b`, each an id or a label, or None if no word
        leads there. No path passes the end of a trace."""
        from pfsastore.automaton.chain import likeliest_path

        return likeliest_path(self, self.row(a), self.row(b))

    def hitting_time(self, symbol: Any) -> Floats:
        """For each row, the expected steps up to and including the first that emits `symbol`.

        It is infinite where the symbol may never come, as when a trace can end without it.

        >>> Machine("HT", [[0, 0]], [[0.75, 0.25]]).hitting_time("T")
        array([4.])
        """
        from pfsastore.automaton.chain import hitting_time

        return hitting_time(self, self.code(symbol))

    def intervals(self, level: float = 0.95) -> Intervals:
        """Confidence intervals on each probability and on the entropy rate of a learnt machine.

        Each holds the true value with probability `level`, if the source has these states.
        """
        from pfsastore.automaton.intervals import intervals

        if not 0 < limits.real("level", level, 0, 1) < 1:
            raise OptionError(option("level") + f" is {level!r}.", "Give a share such as 0.95.")
        if self.counts is None:
            raise MachineError(
                "The machine has probabilities but no counts, so nothing says how sure they are.",
                "Learn it from data, or build it with Machine.from_counts.",
            )
        return intervals(self, self.counts, float(level))

    def sample(self, n: int, seed: int | None = 0) -> Any:
        """An array of `n` symbols; from a machine of traces, a list of `n` whole traces.

        The same `seed` gives the same sample, and None a new one each time.
        """
        from pfsastore.automaton.sampling import sample

        return sample(self, n, seed)

    def to_networkx(self) -> nx.MultiDiGraph[int]:
        """A graph on the state ids that networkx can write, with an edge for each transition that
        can occur, keyed by its symbol. END is the text `<end>`, and `start` marks where it leads.
        """
        import networkx as nx

        graph: nx.MultiDiGraph[int] = nx.MultiDiGraph()
        ids, end = self.state_ids, "<end>"
        while end in self.alphabet:
            end = f"<{end}>"
        symbols = [end if symbol is END else symbol for symbol in self.alphabet]
        if self.start is not None:
            graph.graph["start"] = ids[self.start]
        for row, share in enumerate(self.stationary.tolist()):
            start = int(row == self.start)  # GEXF takes a number under this name, but no boolean
            graph.add_node(ids[row], label=self.labels[row], stationary=share, start=start)
        for source, code, target, probability, count in self.transitions():
            if probability > 0:
                facts: dict[str, Any] = {"symbol": symbols[code], "probability": probability}
                facts |= {} if count is None else {"count": count}
                graph.add_edge(ids[source], ids[target], key=symbols[code], **facts)
        return graph

    def _content(self) -> tuple[Any, ...]:
        counts = None if self.counts is None else self.counts.tobytes()
        return repr(self.alphabet), self.delta.tobytes(), self.morph.tobytes(), counts

    def _names(self) -> dict[str, Any]:
        labels = self.stored_labels
        return {"state_ids": self.state_ids, "labels": labels, "contexts": self.contexts}

    def identical(self, other: Machine) -> bool:
        """Equal to `other`, and with the same ids, labels and contexts too."""
        return self == other and self._names() == other._names()

    def __eq__(self, other: object) -> bool:
        """The same alphabet, transitions, probabilities and counts, row for row."""
        return isinstance(other, Machine) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A machine never changes: build a new one.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        build = partial(Machine, counts=self.counts, **self._names())
        return build, (self.alphabet, self.delta, self.morph)

    def __repr__(self) -> str:
        return (
            f"<Machine: {self.n_states:,} states, {len(self.alphabet):,} symbols, "
            f"{self.entropy_rate:.4f} bits a symbol>"
        )
