"""What makes a machine valid: one rule a function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.errors import MachineError
from pfsastore.limits import check_machine_size

if TYPE_CHECKING:
    from pfsastore.automaton.machine import Edges, Machine

TOLERANCE = 1e-8
_DAMAGED = "The stored machine is damaged."


def table(name: str, values: Any, n_symbols: int, like: Array | None = None) -> Array:
    """One of a machine's tables as a numeric array of the right shape."""
    shape = f"(n_states, {n_symbols})" if like is None else str(like.shape)
    hint = f"Give numbers in shape {shape}: a row for each state, a column for each symbol."
    try:
        array = np.asarray(values)
    except ValueError:
        raise MachineError(f"The rows of {name} differ in length.", hint) from None
    if array.ndim != 2 or array.shape != (len(array if like is None else like), n_symbols):
        raise MachineError(f"{name} has shape {array.shape}.", hint)
    if not len(array) or array.dtype.kind not in "iuf":
        raise MachineError(f"{name} holds no numbers.", hint)
    check_machine_size(*array.shape)
    return array


class Rules:
    """Those for the transitions of `n` states. The error names the first that breaks one."""

    def __init__(self, alphabet: Alphabet, n: int, edges: Edges) -> None:
        self.alphabet, self.n = alphabet, n
        self.sources, self.codes, self.targets = edges[:3]

    def _refuse(self, bad: Array, values: Array, problem: str, hint: str) -> None:
        if bad.any():
            first = bad.argmax()
            where = f"State {self.sources[first]} on symbol {self.alphabet[self.codes[first]]!r}"
            raise MachineError(f"{where} {problem.format(values[first])}.", hint)

    def targets_exist(self) -> None:
        bad = (self.targets < -1) | (self.targets >= self.n) | _is_fraction(self.targets)
        hint = f"A target is a row number from 0 to {self.n - 1}, or -1 for none."
        self._refuse(bad, self.targets, "leads to {}, which is no state", hint)

    def shares_of(self, counts: Array) -> Array:
        """Each count's share of its state's, if they are whole."""
        bad = ~((counts >= 0) & (counts < 2**62)) | _is_fraction(counts)
        self._refuse(bad, counts, "has count {}", "Counts are whole numbers from 0.")
        totals = np.bincount(self.sources, counts.astype(np.float64), self.n)
        if not totals.all():
            raise MachineError(f"State {totals.argmin()} has no counts.", "Leave the state out.")
        return np.asarray(counts / totals[self.sources], np.float64)

    def distributions(self, chances: Array) -> Array:
        """The chances at full precision, if those of each state are a distribution."""
        bad = ~((chances >= 0) & (chances <= 1 + TOLERANCE))
        self._refuse(bad, chances, "has probability {}", "Give a number from 0 to 1.")
        exact, chances = chances.itemsize >= 8, chances.astype(np.float64) + 0.0  # never -0.0
        totals = np.bincount(self.sources, chances, self.n)
        if (off := np.abs(totals - 1) > (TOLERANCE if exact else 1e-6)).any():
            raise MachineError(
                f"The probabilities of state {off.argmax()} sum to {totals[off][0]:.10g}, "
                "not to 1.",
                "Divide the row by its sum.",
            )
        return chances if exact else chances / totals[self.sources]

    def emissions_lead_somewhere(self, chances: Array) -> None:
        hint = "Give it a target in delta, or probability 0."
        bad = (chances > 0) & (self.targets < 0)
        self._refuse(bad, chances, "has probability {} but no target", hint)

    def chances_are_shares(self, chances: Array, shares: Array) -> None:
        problem = "has probability {}, which is not its share of the counts"
        hint = "Use Machine.from_counts, which derives the probabilities."
        self._refuse(np.abs(shares - chances) > TOLERANCE, chances, problem, hint)

    def traces_have_one_start(self) -> None:
        if self.alphabet[-1] is END:
            starts = self.targets[(self.codes == len(self.alphabet) - 1) & (self.targets >= 0)]
            if len(set(starts.tolist())) != 1:
                raise MachineError(
                    "The transitions on END do not lead to exactly one state.",
                    "Lead them all to the state in which a trace starts.",
                )


def _is_fraction(values: Array) -> Any:
    return values.dtype.kind == "f" and values != np.floor(values)


def sound(alphabet: Alphabet, n: int, edges: Edges) -> Edges:
    """Edges that keep every rule, in a machine's types. Probabilities of None come from counts."""
    rules, counts = Rules(alphabet, n, edges), edges.counts
    rules.targets_exist()
    if edges.probabilities is None and counts is not None:
        chances = rules.shares_of(counts)
    else:
        chances = rules.distributions(edges.probabilities)
        if counts is not None:
            rules.chances_are_shares(chances, rules.shares_of(counts))
    rules.emissions_lead_somewhere(chances)
    rules.traces_have_one_start()
    counts = None if counts is None else counts.astype(np.int64)
    targets = edges.targets.astype(np.int64)
    return edges._replace(targets=targets, probabilities=chances, counts=counts).take(targets >= 0)


def rows_of(wanted: Ints, names: Ints) -> Ints:
    """The position of each of `wanted` among the ids or nodes of a stored machine."""
    order = np.argsort(names, kind="stable")
    places = np.searchsorted(names[order], wanted)
    if not len(names) or (places == len(names)).any() or (names[order[places]] != wanted).any():
        raise MachineError("A transition names a state that is absent.", _DAMAGED)
    return order[places]


def cells_are_distinct(edges: Edges, n_symbols: int) -> None:
    if ((edges.codes < 0) | (edges.codes >= n_symbols)).any():
        raise MachineError("A transition has no such symbol.", _DAMAGED)
    if not np.diff(edges.sources * n_symbols + edges.codes).all():
        raise MachineError("A state has two transitions on one symbol.", _DAMAGED)


def ids_rise(ids: Array, n_states: int) -> None:
    if ids.shape != (n_states,) or ids.dtype.kind not in "iu" or ids[0] < 0 or ids[-1] >= 2**31:
        raise MachineError("The state ids do not fit.", f"Give {n_states} whole numbers from 0.")
    if (ids[1:] <= ids[:-1]).any():
        raise MachineError("The state ids do not rise.", "Order the rows by id, each id once.")


def names_fit(machine: Machine) -> None:
    n, contexts = machine.n_states, machine.contexts
    if not set().union(*filter(None, contexts)) <= set(range(len(machine.alphabet))):
        raise MachineError("A context has no such symbol.", "Give positions in the alphabet.")
    for name, values in ("contexts", contexts), ("labels", vars(machine).get("stored_labels")):
        if values is not None and len(values) != n:
            raise MachineError(f"There are {len(values)} {name}.", f"Give {n}, one a state.")
