"""Slow, plain twins of the kernels. They share no code with the product."""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np


def word_probability(machine, word):
    total = 0.0
    for state, chance in enumerate(machine.stationary):
        for symbol in word:
            chance, state = chance * machine.morph[state, symbol], machine.delta[state, symbol]
            if chance == 0:
                break
        total += chance
    return total


def word_frequencies(sequences, length):
    windows = Counter(
        tuple(s[i : i + length]) for s in sequences for i in range(len(s) - length + 1)
    )
    total = sum(windows.values())
    return defaultdict(float, {word: n / total for word, n in windows.items()})


def distance(machine, other, length):
    """Equation 2, to a machine or to a list of sequences of codes."""
    total = 0.0
    for size in range(1, length + 1):
        seen = word_frequencies(other, size) if isinstance(other, list) else None
        for word in itertools.product(range(len(machine.alphabet)), repeat=size):
            theirs = word_probability(other, word) if seen is None else seen[word]
            total += abs(word_probability(machine, word) - theirs) / 2 ** (size + 1)
    return total


def depth(delta):
    sets, seen = frozenset([frozenset(range(len(delta)))]), set()
    while True:
        sets = frozenset(states for states in sets if len(states) > 1)
        if not sets:
            return len(seen)
        if sets in seen:
            return None
        seen.add(sets)
        sets = {frozenset(column[list(states)]) - {-1} for states in sets for column in delta.T}


def closure(delta, a, b):
    """Algorithm 2, by repeating until nothing changes: a class number for each state."""
    part = np.arange(len(delta))
    pair = a, b
    while pair:
        part[part == part[pair[1]]] = part[pair[0]]
        pair, targets = None, {}
        for (state, symbol), target in np.ndenumerate(delta):
            if target >= 0:
                first = targets.setdefault((part[state], symbol), target)
                pair = pair if part[first] == part[target] else (first, target)
    return part


def log_likelihood(counts):
    return sum(c * math.log2(c / sum(row)) for row in counts for c in row if c)


def context_counts(sequence, skip, depth):
    """For each context up to `depth`, the counts of what follows, from position `skip` on."""
    counts = defaultdict(Counter)
    for t in range(skip, len(sequence)):
        for length in range(depth + 1):
            counts[tuple(sequence[t - length : t])][sequence[t]] += 1
    return counts


def split_order(sequence, max_depth, min_gain):
    """Algorithm 1 with forced splits: the contexts in the order that they are split."""
    counts = context_counts(sequence, max_depth, max_depth)

    def children(context):
        return sorted(c for c in counts if c and c[1:] == context)

    def gain(context):
        after = log_likelihood([list(counts[c].values()) for c in children(context)])
        return (after - log_likelihood([list(counts[context].values())])) / counts[()].total()

    def split(context):
        if context[:-1] in states:
            split(context[:-1])
        states.remove(context)
        states.extend(children(context))
        order.append(context)

    states, order = children(()), []
    while offers := [state for state in states if children(state)]:
        best = max(offers, key=lambda state: round(gain(state), 13))
        if gain(best) < min_gain:
            break
        split(best)
    return order


class Merging:
    """Algorithm 4 in NumPy: all pairs are sorted, and d is summed over every word."""

    def __init__(self, machine, sequence, length=8):
        self.delta, self.counts = np.array(machine.delta), np.array(machine.counts)
        self.ids = list(machine.state_ids)
        self.candidates = 0
        k, sequence = len(machine.alphabet), np.asarray(sequence)
        self.frequencies, words = [], np.zeros(len(sequence) + 1, np.int64)
        for size in range(1, length + 1):
            words = words[:-1] * k + sequence[size - 1 :]
            self.frequencies.append(np.bincount(words, minlength=k**size) / len(words))

    def distance(self, delta, counts):
        n, k = counts.shape
        steps = np.zeros((n, k, n))
        rows, symbols = np.nonzero(counts)
        steps[rows, symbols, delta[rows, symbols]] = (
            counts[rows, symbols] / counts.sum(axis=1)[rows]
        )
        mass, total = counts.sum(axis=1)[None] / counts.sum(), 0.0
        for size, frequencies in enumerate(self.frequencies, 1):
            mass = (mass @ steps.reshape(n, -1)).reshape(-1, n)
            total += np.abs(mass.sum(axis=1) - frequencies).sum() / 2 ** (size + 1)
        return total

    def merged(self, a, b):
        part = np.arange(len(self.ids))
        part[b] = a
        while True:
            targets = np.where(self.delta >= 0, part[self.delta], -1)
            most = np.full_like(targets, -1)
            np.maximum.at(most, part, targets)
            clash = np.argwhere((targets >= 0) & (targets != most[part]))
            if not len(clash):
                break
            state, symbol = clash[0]
            part[part == targets[state, symbol]] = most[part[state], symbol]
        groups = [np.flatnonzero(part == each) for each in np.unique(part)]
        groups.sort(key=lambda group: (len(group) > 1, group[0]))
        row = np.empty(len(part), int)
        row[np.concatenate(groups)] = np.repeat(range(len(groups)), list(map(len, groups)))
        delta = np.full((len(groups), self.delta.shape[1]), -1)
        counts = np.zeros_like(delta)
        np.maximum.at(delta, row, np.where(self.delta >= 0, row[self.delta], -1))
        np.add.at(counts, row, self.counts)
        ids = [self.ids[group[0]] for group in groups if len(group) == 1]
        fresh = max(self.ids) + 1
        return delta, counts, ids + list(range(fresh, fresh + len(groups) - len(ids)))

    def run(self, eta, max_states=1):
        """The pairs that are merged, and d after each."""
        deepest = None if (self.delta >= 0).all() else depth(self.delta)
        merges = []
        while len(self.ids) > max_states:
            morph = self.counts / self.counts.sum(axis=1, keepdims=True)
            newer, older = np.tril_indices(len(morph), -1)
            gaps = np.abs(morph[newer] - morph[older]).sum(axis=1)
            for i in np.argsort(gaps, kind="stable"):
                self.candidates += 1
                delta, counts, ids = self.merged(older[i], newer[i])
                d = self.distance(delta, counts)
                if d < eta and (deepest is None or depth(delta) in range(deepest + 1)):
                    merges.append(([self.ids[older[i]], self.ids[newer[i]]], d))
                    self.delta, self.counts, self.ids = delta, counts, ids
                    break
            else:
                break
        return merges


def surprisal(machine, chances, codes, lookback=64):
    """The forward algorithm; after an impossible symbol, from the longest suffix accepted."""

    def step(belief, code):
        after = np.zeros(machine.n_states)
        for state in np.flatnonzero(belief * machine.morph[:, code]):
            after[machine.delta[state, code]] += belief[state] * machine.morph[state, code]
        return after

    belief, bits = machine.stationary, []
    for t, code in enumerate(codes):
        bits.append(-math.log2(belief @ chances[:, code]))
        belief, start = step(belief, code), max(t + 1 - lookback, 0)
        while not belief.any():
            belief = machine.stationary
            for past in codes[start : t + 1]:
                belief = step(belief, past)
            start += 1
        belief = belief / belief.sum()
    return bits


def sequential_bits(row):
    """The Krichevsky-Trofimov code of a row of counts, one symbol at a time."""
    odds = sum(math.log2(i + 0.5) for count in row for i in range(count))
    return sum(math.log2(i + len(row) / 2) for i in range(sum(row))) - odds


def bayesian_tree(sequence, cut, depth):
    """The likeliest context tree of Kontoyiannis et al. for `sequence[:cut]`: its number of leaves,
    and its mean bits on the rest."""
    counts, alphabet = context_counts(sequence[:cut], depth, depth), sorted(set(sequence))
    split = 2.0 ** (1 - len(alphabet))

    def best(context):
        bits = sequential_bits([counts[context][symbol] for symbol in alphabet])
        if len(context) == depth:
            return bits, [context]
        leaf = bits - math.log2(1 - split), [context]
        if not counts[context]:
            return leaf
        below = [best((symbol, *context)) for symbol in alphabet]
        whole = sum(bits for bits, _ in below) - math.log2(split)
        return leaf if leaf[0] <= whole else (whole, [c for _, leaves in below for c in leaves])

    leaves, bits = set(best(())[1]), 0.0
    for t in range(cut, len(sequence)):
        [row] = [counts[c] for n in range(depth + 1) if (c := tuple(sequence[t - n : t])) in leaves]
        bits -= math.log2((row[sequence[t]] + 0.5) / (row.total() + len(alphabet) / 2))
    return len(leaves), bits / (len(sequence) - cut)
