"""Labels that a person can read, and that tell a machine's states apart.

A state's stored label is fixed when the state is made. That of a merged state lists its members'
and is cut off, which may leave nothing. Such a state is labelled by the symbols that usually lead
to it.
"""

import re
from collections import Counter

import numpy as np

from pfsastore.arrays import Ints
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import END, are_characters

CUT = "…"
_PATH = re.compile(r"\^ [^|:]+")  # a bar would make it a merge, and a colon a stay
# The most symbols in a derived label: about what fits a box of a picture.
_MOST_CHARACTERS, _MOST_WORDS = 14, 3


def readable_labels(machine: Machine) -> tuple[str, ...]:
    """A distinct label for each state: the stored one, where that tells enough."""
    labels = list(machine.stored_labels)
    for row, label in enumerate(labels):
        made_by_learning = machine.edges.counts is not None or "|" in label
        if machine.contexts[row] is None and made_by_learning:
            labels[row] = _telling_part(label)
    if "" in labels:
        rows = [row for row, label in enumerate(labels) if not label]
        for row, label in zip(rows, _derived(machine, rows), strict=True):
            labels[row] = label
    while len(set(labels)) < len(labels):
        times = Counter(labels)
        labels = [
            f"{label} #{state}" if times[label] > 1 else label
            for label, state in zip(labels, machine.state_ids, strict=True)
        ]
    return tuple(labels)


def is_telling(label: str) -> bool:
    """Whether a stored label is shown as it is, whatever the rest of its machine."""
    return _telling_part(label) == label


def _telling_part(label: str) -> str:
    """A whole label, or the members that a cut left whole. A path from the start, `^` or `q`, tells
    little: it is the shortest way to its state, and seldom the usual one."""
    if CUT not in label:
        return "" if _PATH.fullmatch(label) else label
    members = label[: label.index(CUT)].rpartition("|")[0]
    return f"{members}|{CUT}" if members and not label.startswith(("^", "q ", "q|")) else ""


def _derived(machine: Machine, rows: list[int]) -> list[str]:
    """For these states, the end of the usual way in, as in `…triage > blood test`."""
    names = ["^" if symbol is END else str(symbol) for symbol in machine.alphabet]
    characters = are_characters(machine.alphabet)
    sources, codes = _usual_ways_in(machine)
    lengths = _telling_lengths(
        machine, sources, codes, _MOST_CHARACTERS if characters else _MOST_WORDS
    )
    labels = []
    for row in rows:
        word: list[int] = []
        state = row
        while len(word) < lengths[row] and state >= 0 and codes[state] >= 0:
            word.append(codes[state])
            state = sources[state]
        text = ("" if characters else " > ").join(names[code] for code in reversed(word))
        whole = word and machine.alphabet[word[-1]] is END
        labels.append(text if whole else CUT + text if word else f"q{machine.state_ids[row]}")
    return labels


def _usual_ways_in(machine: Machine) -> tuple[Ints, Ints]:
    """For each state, the source row and the symbol of its most telling entry; -1 for none.

    That is the transition with the most flow, weighted by the share of its symbol that comes here.
    A loop counts only if there is no other way in. The past ends at the start of a trace.
    """
    rows, codes, targets, *_ = machine.edges.possible()
    # A transient state has a way in too.
    flows = machine.edge_flows[machine.edges.probabilities > 0] + 1e-12
    entries = np.unique(targets * len(machine.alphabet) + codes, return_inverse=True)[1]
    weights = flows * np.bincount(entries, flows)[entries] / np.bincount(codes, flows)[codes]
    order = np.lexsort((-weights, rows == targets))
    entered, first = np.unique(targets[order], return_index=True)
    sources, symbols = np.full((2, machine.n_states), -1)
    sources[entered], symbols[entered] = rows[order[first]], codes[order[first]]
    if machine.start is not None:
        sources[machine.start], symbols[machine.start] = -1, len(machine.alphabet) - 1
    return sources, symbols


def _telling_lengths(machine: Machine, sources: Ints, codes: Ints, most: int) -> Ints:
    """How many symbols each state needs. Of the states whose ways in end alike, the most visited
    takes that ending, and the others go one symbol further back."""
    lengths = np.full(machine.n_states, most)
    rows = back = np.argsort(-machine.stationary, kind="stable")
    endings = np.zeros(len(rows), np.int64)
    for length in range(1, most):
        older = np.where(back < 0, 0, codes[back] + 1)
        _, first, endings = np.unique(
            endings * (len(machine.alphabet) + 1) + older, return_index=True, return_inverse=True
        )
        lengths[rows[first]] = length
        back = np.where(back < 0, -1, sources[back])
        rows, back, endings = (np.delete(column, first) for column in (rows, back, endings))
    return lengths
