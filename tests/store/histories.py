"""Stores with something of everything in them."""

from dataclasses import replace

import numpy as np

import pfsastore as ps
from tests import sources


def member(seed):
    signal = np.random.default_rng(seed).normal(size=200)
    return ps.learn(signal, "fixed", depth=1, symbolizer=ps.Quantile(2)).model


def with_bank(run, bank):
    return ps.Run(replace(run.model, bank=bank), run.steps, run.ledger, run.stop_reason, run.base)


def small_history(store, run):
    """One name with rows in every table."""
    bank = {"first": member(0), "second": member(1)}
    store.save("m", with_bank(run, bank), tags={"auc": 1}, note="x", key="k")
    store.alias("m:2", "prod")
    store.save("m", ps.reduce(store.load("m:4"), max_states=2))
    store.save("m", sources.even())


def populate(store):
    """Every op, mode and kind of symbol; a symbolizer, branches, and each kind of event."""
    rng = np.random.default_rng(0)
    data = sources.even().sample(5_000)
    run = ps.learn(data, method="dmarkov", max_depth=3, min_gain=1e-5, max_states=3)
    store.save("pump", run, tags={"site": "north", "auc": 0.93}, note="first fit", key="week 1")
    store.alias("pump:3", "prod")
    store.save("pump", ps.reduce(store.load("pump:3"), max_states=2))
    store.rollback("pump:3")
    store.save("pump", ps.update(store.load("pump"), [0, 1, 1, 2, 0, 0, 1, 1, 0] * 20))
    store.alias("pump", "prod")
    store.alias("pump:2", "old")
    store.unalias("pump", "old")
    store.tag("pump^1", {"approved": "yes", "draft": 1})
    store.tag("pump^1", {"draft": None})

    store.save("letters", ps.learn(rng.choice(list("ab☃"), 900), method="fixed", depth=1))
    store.save("letters", ps.split(store.load("letters"), "a", rng.choice(list("ab"), 900)))
    signal = sources.logistic_signal(3_000)
    store.save("signal", ps.learn(signal, method="tree", max_depth=2, symbolizer=ps.Quantile(3)))
    store.save("banked", with_bank(run, {"first": member(0), "second": member(1)}))
    store.save("banked", ps.reduce(store.load("banked:3"), max_states=2))
    cases = sources.random_traces_machine(rng, 3, 3).sample(200)
    store.save("cases", ps.learn(cases, method="fixed", depth=1, traces=True))
    switch = ps.Machine(
        [False, True, 7, "7"], [[0, 1, 0, 1], [0, -1, -1, -1]], [[0.5, 0.25, 0.25, 0], [1, 0, 0, 0]]
    )
    store.save("given", ps.Model(switch, mode="jumps"))
    store.save("given", ps.merge(store.load("given"), 0, 1))
    store.archive("given")
    store.restore("given")
    store.archive("given")
    store.save("gone", switch)
    store.purge("gone", confirm="gone")


def random_history(store, seed, moves=14):
    """A seeded mix of saves, branches and rollbacks. Returns each version's model and parent."""
    rng = np.random.default_rng(seed)
    source = sources.random_minimal(rng, 3, int(rng.integers(2, 4)))
    expected = {}
    for _ in range(moves):
        data = source.sample(1_500, seed=int(rng.integers(1000)))
        base = int(rng.choice(list(expected))) if expected and rng.random() < 0.8 else None
        if base and rng.random() < 0.2:
            assert store.rollback(f"m:{base}").head.number == store.version("m").number == base
            continue
        run = _continued(rng, store.load(f"m:{base}"), data) if base else _fresh(rng, data)
        parent, number = base, len(expected)
        for k in range(base is not None, len(run)):
            number += 1
            expected[number], parent = (run.model_at(k), run.steps[k], parent), number
        assert store.save("m", run).number == parent
    return expected


def _fresh(rng, data):
    options = [
        {"method": "dmarkov", "max_depth": 3, "min_gain": 1e-4, "max_states": 6},
        {"method": "fixed", "depth": 2},
        {"method": "tree"},
        {},
    ]
    return ps.learn(data, **options[rng.integers(len(options))])


def _continued(rng, model, data):
    machine, choice = model.machine, rng.integers(4)
    states = rng.permutation(machine.state_ids).tolist()
    if choice == 0 and len(states) > 1:
        return ps.merge(model, *states[:2])
    if choice == 1 and None not in machine.contexts:
        try:
            return ps.split(model, states[0], data[: rng.choice([40, 1_500])])
        except ps.PfsaError:  # the data need not visit the state
            pass
    if choice == 2:
        return ps.update(model, np.append(data, [9, 0, 1] * int(rng.integers(2))).astype(int))
    return ps.reduce(model, max_states=max(1, len(states) - 2))
