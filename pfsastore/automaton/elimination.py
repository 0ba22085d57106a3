"""Expected visits to the states of a chain that is left sooner or later.

This is the elimination of Grassmann, Taksar and Heyman (1985). The chance of leaving a state is
added up from its exits and never taken as 1 less the chance of staying. Nothing is subtracted, so
a region that is nearly closed keeps all its digits, where a plain solve would lose it altogether.
"""

from typing import Any

import numpy as np

from pfsastore.arrays import Array, Floats
from pfsastore.errors import LimitError

DENSE = 200  # with so few states left, a dense inverse is quicker than another sparse round
_MOST_DENSE = 3_000  # its inverse takes some seconds and a few hundred megabytes
_MOST_FILL = 2_000_000  # entries that elimination may add before it is given up
_FEWEST_REMOVED = 0.01  # the share of the states below which a sparse round does not pay
_ROUNDING = 1e-15  # of a sum of a few products
_LEAST_EXIT = 1e-290  # in place of a chance that underflows, with room for sums of its inverse


def solve(moves: Any, exits: Floats, values: Floats, *, forwards: bool) -> Floats:
    """With N the expected visits from each state to each: `values @ N` if `forwards`, else
    `N @ values`. `moves` holds the chances between states, and `exits` those of leaving them all.
    A plain array of moves is inverted whole, which needs no SciPy.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(moves, np.ndarray):
            result = _solve_dense(moves, exits, values, forwards)
        else:
            result = _solve(moves.tocsr(), exits, values, forwards, moves.nnz + _MOST_FILL)
    if not np.isfinite(result).all():
        raise LimitError(
            "A part of this machine is left less than once in 10^300 steps.",
            "Make its rarest transitions likelier, or remove them.",
        )
    return result


def _solve(moves: Any, exits: Floats, values: Floats, forwards: bool, room: int) -> Floats:
    """Remove states of which no two are neighbours, and solve for the rest."""
    from scipy import sparse

    moves = sparse.triu(moves, 1, "csr") + sparse.tril(moves, -1, "csr")
    leaving = np.maximum(exits + moves.sum(axis=1), _LEAST_EXIT)
    gone = _independent_states(moves) if len(exits) > DENSE else np.zeros(len(exits), bool)
    if moves.nnz > room or gone.sum() <= _FEWEST_REMOVED * len(gone):
        if len(exits) > _MOST_DENSE:
            return _iterated(sparse.diags_array(leaving) - moves, values, forwards)
        return _solve_dense(moves.toarray(), exits, values, forwards)
    kept, stay = ~gone, 1 / leaving[gone]
    into, out_of = moves[kept][:, gone], moves[gone][:, kept]
    onwards = sparse.diags_array(stay) @ out_of
    passed_on = values[gone] @ onwards if forwards else into @ (stay * values[gone])
    result = np.empty(len(exits))
    result[kept] = _solve(
        moves[kept][:, kept] + into @ onwards,
        exits[kept] + into @ (stay * exits[gone]),
        values[kept] + passed_on,
        forwards,
        room,
    )
    arriving = result[kept] @ into if forwards else out_of @ result[kept]
    result[gone] = stay * (values[gone] + arriving)
    return result


def _solve_dense(moves: Floats, exits: Floats, values: Floats, forwards: bool) -> Floats:
    visits = _inverse(moves, exits)
    return np.asarray(values @ visits if forwards else visits @ values)


def _independent_states(moves: Any) -> Array:
    """The states that would add fewer entries than any of their neighbours."""
    n = moves.shape[0]
    sources, targets = moves.nonzero()
    fill = np.bincount(sources, minlength=n) * np.bincount(targets, minlength=n)
    rank = fill + np.random.default_rng(0).random(n)
    chosen = np.ones(n, bool)
    chosen[np.where(rank[sources] > rank[targets], sources, targets)] = False
    return chosen


def _inverse(moves: Floats, exits: Floats) -> Floats:
    """The expected visits from each state to each, by halves. The diagonal is never read."""
    if len(exits) <= 1:
        return np.diag(1 / np.maximum(exits, _LEAST_EXIT))
    a, b = slice(len(exits) // 2), slice(len(exits) // 2, None)
    within_b = _inverse(moves[b, b], exits[b] + moves[b, a].sum(axis=1))
    into_b, out_of_b = moves[a, b] @ within_b, within_b @ moves[b, a]
    within_a = _inverse(moves[a, a] + into_b @ moves[b, a], exits[a] + into_b @ exits[b])
    b_to_a = out_of_b @ within_a
    return np.block([[within_a, within_a @ into_b], [b_to_a, within_b + b_to_a @ into_b]])


def _iterated(system: Any, values: Floats, forwards: bool) -> Floats:
    """What elimination would fill up is well mixed, so iteration suits it.

    No method leaves a residual below the rounding of the result, so a rough pass finds its size.
    """
    from scipy.sparse import linalg

    system = (system.T if forwards else system).tocsc()
    rough, _ = linalg.lgmres(system, values, rtol=1e-6, maxiter=20)
    rounding = _ROUNDING * np.linalg.norm(abs(system) @ np.abs(rough))
    result, failed = linalg.lgmres(system, values, rough, rtol=1e-12, atol=rounding, maxiter=20)
    return np.asarray(linalg.spsolve(system, values) if failed else result)
