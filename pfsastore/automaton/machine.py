"""The probabilistic finite state automaton."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints, frozen
from pfsastore.automaton import checks
from pfsastore.automaton.slots import Slots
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

    def _typed(self) -> Edges:
        """Equality and fingerprints compare bytes, and kernels are compiled for each type."""
        kinds = np.int64, np.int64, np.int64, np.float64, np.int64
        pairs = zip(self, kinds, strict=True)
        return Edges._make(c if c is None else np.ascontiguousarray(c, kind) for c, kind in pairs)

    def take(self, chosen: Array | slice) -> Edges:
        return Edges._make(None if column is None else column[chosen] for column in self)

    def in_order(self) -> Edges:
        return self.take(np.lexsort((self.codes, self.sources)))

    def possible(self) -> Edges:
        """Those of a probability above zero."""
        return self if self.probabilities.all() else self.take(self.probabilities > 0)


def _edges_of(n_symbols: int, delta: ArrayLike, **tables: ArrayLike | None) -> tuple[int, Edges]:
    """The number of states, and the cells of `delta`, `morph` and `counts` that hold anything."""
    targets = checks.table("delta", delta, n_symbols)
    given = {
        name: checks.table(name, table, n_symbols, targets)
        for name, table in tables.items()
        if table is not None or name == "morph"
    }
    used = targets != -1
    for table in given.values():
        used |= table != 0
    cells = np.flatnonzero(used)
    values = (given[name].take(cells) if name in given else None for name in ("morph", "counts"))
    return len(targets), Edges._make((*np.divmod(cells, n_symbols), targets.take(cells), *values))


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
    n_states: int
    edges: Edges
    """All that a machine holds. With thousands of symbols each dense table takes hundreds of
    megabytes, so one is filled in only when it is first read."""
    state_ids: tuple[int, ...]
    """A rising id for each row. It stays the same until its state is split or merged."""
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
        n, edges = _edges_of(len(symbols), delta, morph=morph, counts=counts)
        names: dict[str, Any] = {"state_ids": state_ids, "labels": labels, "contexts": contexts}
        self.__dict__.update(vars(Machine._checked(symbols, n, edges, **names)))

    @classmethod
    def from_counts(
        cls, alphabet: Iterable[Any], delta: ArrayLike, counts: ArrayLike, **names: Any
    ) -> Machine:
        """The machine whose probabilities are the plain frequencies of `counts` (Equation 4)."""
        symbols = as_alphabet(alphabet)
        counts = checks.table("counts", counts, len(symbols))
        return cls._checked(symbols, *_edges_of(len(symbols), delta, counts=counts), **names)

    @classmethod
    def of_stored(
        cls, alphabet: Alphabet, edges: Edges, ids: Ints, nodes: Ints, **names: Any
    ) -> Machine:
        """From edges in any order, whose sources are among `ids` and targets among `nodes`."""
        sources, targets = checks.rows_of(edges.sources, ids), checks.rows_of(edges.targets, nodes)
        edges = edges._replace(sources=sources, targets=targets).in_order()
        checks.cells_are_distinct(edges, len(alphabet))
        return cls._checked(alphabet, len(ids), edges, state_ids=ids, **names)

    @classmethod
    def _checked(cls, alphabet: Alphabet, n_states: int, edges: Edges, **names: Any) -> Machine:
        limits.check_machine_size(n_states, len(alphabet))
        if names.get("state_ids") is not None:
            checks.ids_rise(np.asarray(names["state_ids"]), n_states)
        machine = cls.of_edges(alphabet, checks.sound(alphabet, n_states, edges), **names)
        checks.names_fit(machine)
        return machine

    @classmethod
    def of_edges(
        cls,
        alphabet: Alphabet,
        edges: Edges,
        state_ids: ArrayLike | None = None,
        labels: Iterable[str] | Callable[[], Iterable[str]] | None = None,
        contexts: Iterable[Context | None] | None = None,
    ) -> Machine:
        """From transitions and names that are known to be sound, as a learner's are. Labels may
        be a function, which is called only if they are read."""
        machine, n = cls.__new__(cls), edges.sources.item(-1) + 1
        limits.check_machine_size(n, len(alphabet))
        machine.__dict__.update(
            alphabet=alphabet,
            n_states=n,
            edges=edges._typed(),
            state_ids=tuple(range(n) if state_ids is None else np.asarray(state_ids).tolist()),
            contexts=(None,) * n if contexts is None else tuple(contexts),
        )
        if callable(labels):
            machine.__dict__["_labeller"] = labels
        elif labels is not None:
            machine.__dict__["stored_labels"] = tuple(map(str, labels))
        return machine

    @cached_property
    def stored_labels(self) -> tuple[str, ...]:
        """The labels as they were given. Stores and exports keep these; people see `labels`."""
        if labeller := self.__dict__.get("_labeller"):
            return tuple(labeller())
        if None in self.contexts:
            return tuple(f"q{state}" for state in self.state_ids)
        return tuple(spell((word or () for word in self.contexts), self.alphabet))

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
        limits.check_table_size(self.n_states, len(self.alphabet))
        table = np.full((self.n_states, len(self.alphabet)), absent, values.dtype)
        table[self.edges.sources, self.edges.codes] = values
        return frozen(table, values.dtype)

    @cached_property
    def slots(self) -> Slots:
        return Slots.of(self.edges, len(self.alphabet))

    @cached_property
    def edge_flows(self) -> Floats:
        """`flows` for each of the edges."""
        edges = self.edges
        if edges.counts is None:
            return np.asarray(self.stationary[edges.sources] * edges.probabilities)
        return edges.counts.astype(np.float64)

    @property
    def traces(self) -> bool:
        """Whether this is a machine of traces, whose alphabet ends with END, or of a stream."""
        return self.alphabet[-1] is END

    @cached_property
    def start(self) -> int | None:
        """The row of the state in which a trace starts; None for a stream."""
        if not self.traces:
            return None
        return int(self.edges.targets[self.edges.codes.argmax()])

    def transitions(self) -> Iterator[Transition]:
        """Every transition, by row and then by symbol, those of probability 0 included."""
        absent = np.full(len(self.edges.codes), None)
        return map(Transition, *((absent if c is None else c).tolist() for c in self.edges))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A readable label for each row, distinct within this machine."""
        from pfsastore.automaton.labels import readable_labels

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
        if self.edges.counts is not None:
            totals = np.bincount(self.edges.sources, self.edge_flows)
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
        return self._table(self.edge_flows, 0)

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

        return depth(self.slots)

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
        return repr(self.alphabet), *(None if c is None else c.tobytes() for c in self.edges)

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
        return partial(Machine.of_edges, **self._names()), (self.alphabet, self.edges)

    def __repr__(self) -> str:
        return (
            f"<Machine: {self.n_states:,} states, {len(self.alphabet):,} symbols, "
            f"{self.entropy_rate:.4f} bits a symbol>"
        )
