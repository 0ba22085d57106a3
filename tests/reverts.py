"""Revert a random merge of a random run, and check the result by plain means."""

import itertools

import numpy as np

import pfsastore as ps
from tests import naive, sources

METHODS = "auto", "tree", "causal", "dmarkov", "fixed", "jump", "dwell", "runs"
OPTIONS = {"fixed": {"depth": 3}, "dmarkov": {"max_depth": 4, "min_gain": 1e-4}}


def stored_run(store, method, seed):
    """Learn, on a stream or on traces, and reduce. Returns the data and the last merges."""
    attempt = -1
    while True:
        attempt += 1
        rng, name = np.random.default_rng([seed, attempt]), f"m{attempt}"
        traces = seed % 3 == 2 and method != "jump"
        if traces:
            data = sources.random_traces_machine(rng, 5, 3).sample(300, seed)
        else:
            data = sources.random_minimal(rng, 5, 3 + (method == "jump") * 4, 0.3).sample(
                3000, seed
            )
        store.save(name, run := ps.learn(data, method, traces=traces, **OPTIONS.get(method, {})))
        store.save(name, ps.reduce(store.load(name), max_states=-(-run.machine.n_states // 2)))
        log = reversed(store.log(name))
        if merges := list(itertools.takewhile(lambda version: version.op == "merge", log))[::-1]:
            return data, merges


def check_revert(store, data, merges, seed):
    merges = merges[np.random.default_rng(seed).integers(len(merges)) :]
    name = merges[0].name
    fine, head = store.load(f"{name}:{merges[0].parent}").machine, store.load(name).machine
    reverted = store.revert(merges[0])
    result, classes = store.load(name).machine, store.classes(reverted)

    parent = {state: coarse for coarse, states in classes.items() for state in states}
    above = np.array([head.row(parent.get(state, state)) for state in result.state_ids])
    counts = np.zeros_like(head.counts)
    np.add.at(counts, above, result.counts)
    assert (counts == head.counts).all()
    assert (above[result.delta] == head.delta[above])[result.delta >= 0].all()

    members, sides = {state: [row] for row, state in enumerate(fine.state_ids)}, []
    for merge in merges:
        sides.append([members[state] for state in merge.facts["pair"]])
        for coarse, states in store.classes(merge).items():
            members[coarse] = [row for state in states for row in members.pop(state)]
    [a], [b] = sides[0]
    image = _image(fine, result, a, b, [result.row(state) for state in reverted.facts["pair"]])
    assert image[a] != image[b]
    for merge, (these, those) in zip(merges[1:], sides[1:], strict=True):
        these, those = ({image[row] for row in rows if row in image} for rows in (these, those))
        if merge.number in reverted.facts["dropped"]:
            for pair in itertools.product(these, those):
                forced = naive.closure(result.delta, *pair)
                assert forced[image[a]] == forced[image[b]]
        elif len(image) == fine.n_states:
            assert these & those
    assert store.verify() == []
    assert store.reproduce(name, data).ok


def _image(fine, result, a, b, rows):
    """The row of `result` that holds each state of `fine` that the pair leads to."""
    images = []
    for pair in rows, rows[::-1]:
        image, waiting, agrees = dict(zip((a, b), pair, strict=True)), [a, b], True
        while waiting and agrees:
            row = waiting.pop()
            for symbol in np.flatnonzero(fine.delta[row] >= 0):
                target, there = fine.delta[row, symbol], result.delta[image[row], symbol]
                waiting += [target] * (target not in image)
                agrees &= there >= 0 and image.setdefault(target, there) == there
        counts = np.zeros_like(result.counts)
        np.add.at(counts, list(image.values()), fine.counts[list(image)])
        if agrees and (counts <= result.counts).all():
            images.append(image)
    assert images, "the result is no quotient of the machine before the merge"
    return images[0]
