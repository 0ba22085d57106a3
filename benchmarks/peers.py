"""The other learners, each reduced to: fit, number of states, held-out loss."""

import math

import numpy as np
import vlmc
from aalpy.learning_algs import run_Alergia

import pfsastore as ps

PIECE = 20


def fit_vlmc(symbols, n_symbols, depth):
    """The Bayesian context tree. `symbols` is a list, as vlmc takes it."""
    tree = vlmc.VLMC(n_symbols, max_depth=depth)
    tree.fit([symbols])
    return tree


def vlmc_loss(tree, past, held_out):
    """Mean bits a symbol on `held_out`, which follows `past`."""
    depth = tree.max_depth
    symbols = past[-depth:] + held_out
    chances = (tree.predict_proba(symbols[t : t + depth])[s] for t, s in enumerate(held_out))
    return -sum(map(math.log2, chances)) / len(held_out)


def pieces(symbols):
    """A stream as Alergia takes it: short pieces that begin with one shared symbol."""
    return [["start", *symbols[i : i + PIECE]] for i in range(0, len(symbols), PIECE)]


def fit_alergia(cut):
    return run_Alergia(cut, automaton_type="mc", eps=0.05)


def alergia_model(chain, alphabet):
    """Alergia's chain as a model. A state that it gave no future behaves as the first."""
    row = {state.state_id: i for i, state in enumerate(chain.states)}
    delta = np.full((len(row), len(alphabet)), -1)
    morph = np.zeros(delta.shape)
    for i, state in enumerate(chain.states):
        for target, probability in state.transitions or chain.initial_state.transitions:
            column = alphabet.index(target.output)
            delta[i, column], morph[i, column] = row[target.state_id], probability
    return ps.Model(ps.Machine(alphabet, delta, morph / morph.sum(axis=1, keepdims=True)))
