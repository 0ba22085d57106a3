"""A machine as a matrix from state to state."""

import re
import reprlib
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from pfsastore.arrays import Floats
from pfsastore.automaton.checks import TOLERANCE
from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Symbol, in_order
from pfsastore.errors import DataError
from pfsastore.formats.export.node_link import csv_rows
from pfsastore.model.model import Model, as_model

_LAYOUT = (
    "A matrix names its states along the first row and down the first column, and each cell counts "
    "the moves from its row to its column. For sequences, use ps.read or learn."
)
_MARGINS = ("all", "total", "sum")  # as pandas, spreadsheets and R name a table's sums


def write_sparse(thing: Any, path: Path) -> None:
    from scipy.sparse import save_npz

    from pfsastore.automaton.chain import transition_matrix

    with path.open("wb") as file:
        save_npz(file, transition_matrix(as_model(thing).machine))


def read_matrix(text: str) -> Model:
    """The Markov chain of a square table of transition counts or probabilities.

    Each name is a symbol, and the state in which that symbol leaves the chain.

    >>> read_matrix(",dry,wet\\ndry,3,1\\nwet,2,2").machine.morph.tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    names, table = _square(text)
    sums_last = np.allclose(table[:-1].sum(0), table[-1]) and len(names) > 1
    if sums_last and names[-1].lower() in _MARGINS:
        names, table = names[:-1], table[:-1, :-1]
    are_numbers = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in names)
    places: dict[Symbol, int] = {int(n) if are_numbers else n: i for i, n in enumerate(names)}
    alphabet = in_order(places)
    order = [places[symbol] for symbol in alphabet]
    table = table[np.ix_(order, order)]
    delta = np.where(table > 0, np.arange(len(order)), -1)
    contexts = [(code,) for code in range(len(order))]
    totals = table.sum(axis=1)
    if not totals.all():
        raise DataError(
            f"The state {alphabet[totals.argmin()]!r} has no moves.",
            "If it is never left, give it a move to itself.",
        )
    if (table == np.floor(table)).all():
        return Model(Machine.from_counts(alphabet, delta, table, contexts=contexts))
    if abs(totals[worst := np.abs(totals - 1).argmax()] - 1) > TOLERANCE:
        raise DataError(
            f"The row of {alphabet[worst]!r} sums to {totals[worst]:.10g}.",
            "Give whole counts, or probabilities that sum to 1 along each row.",
        )
    return Model(Machine(alphabet, delta, table, contexts=contexts))


def _square(text: str) -> tuple[list[str], Floats]:
    """The names of the rows, and the cells with their columns in that order."""
    last_line = text.strip().rpartition("\n")[2]
    lines = csv_rows(text, max("\t;,", key=last_line.count))  # in a tie, commas are decimal
    table = list(dropwhile(lambda line: not any(line[1:]), lines))  # any title
    header, *rows = [[cell.strip() for cell in line] for line in table] or [[]]
    names, columns = [row[0] for row in rows], [name for name in header if name]
    if len(columns) > len(names):
        columns = columns[1:]  # a caption in the corner
    if not rows or len(set(names)) < len(names) or sorted(columns) != sorted(names):
        raise DataError(
            f"Its rows name {reprlib.repr(names)} and its columns {reprlib.repr(columns)}, "
            "which are not the same states, each once.",
            _LAYOUT,
        )
    for row in rows:
        if len(row) <= len(names) or any(row[len(names) + 1 :]):
            raise DataError(f"The row of {row[0]!r} does not have a cell for each state.", _LAYOUT)
    places = {name: place for place, name in enumerate(columns, 1)}
    return names, np.array([[_weight(row, name, places[name]) for name in names] for row in rows])


def _weight(row: list[str], name: str, place: int) -> float:
    try:
        if 0 <= (weight := float(re.sub("^0,", "0.", row[place]) or 0)) < np.inf:
            return weight
    except ValueError:
        pass
    raise DataError(
        f"From {row[0]!r} to {name!r} it has {row[place]!r}, which is no count.", _LAYOUT
    )
