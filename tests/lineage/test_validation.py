"""The validator, which builds no machine, against a twin that builds every one."""

from collections import Counter

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.lineage.ledger import Ledger
from pfsastore.lineage.validation import Claims, judge
from tests import sources


def edges(machine):
    ids, counted = machine.state_ids, machine.counts is not None
    return {
        (ids[q], s): (
            ids[machine.delta[q, s]],
            machine.counts[q, s] if counted else 0,
            machine.morph[q, s],
        )
        for q, s in np.argwhere(machine.delta >= 0).tolist()
    }


def is_quotient(fine, coarse, classes):
    coarse_of = {state: whole for whole, members in classes.items() for state in members}
    fine, coarse, sums = edges(fine), edges(coarse), Counter()
    for (state, symbol), (target, count, _) in fine.items():
        cell = coarse_of.get(state, state), symbol
        if coarse.get(cell, [None])[0] != coarse_of.get(target, target):
            return False
        sums[cell] += count
    return all(sums[cell] == n and (cell in sums or not p) for cell, (_, n, p) in coarse.items())


def is_sound(ledger, steps):
    before = None
    for k, step in enumerate(steps):
        try:
            machine = ledger.machine_at(k)
        except ps.PfsaError:
            return False
        rows = ledger.transitions
        if (machine.delta >= 0).sum() != ((rows.first <= k) & (k <= rows.last)).sum():
            return False
        if machine.counts is not None and abs(machine.entropy_rate - step.entropy_rate) > 1e-6:
            return False
        if before is not None:
            old, new = set(before.state_ids), set(machine.state_ids)
            pair = {"merge": (before, machine), "split": (machine, before)}.get(step.op)
            if (old - new, new - old) != (step.ended, step.begun):
                return False
            if pair and not is_quotient(*pair, step.classes):
                return False
        before = machine
    return True


def runs(rng):
    data = sources.random_machine(rng, 4, 2).sample(1500, 0)
    learnt = ps.learn(data, "dmarkov", max_depth=3, min_gain=0, max_states=2)
    cases = sources.random_traces_machine(rng, 3, 2).sample(150, 0)
    yield learnt
    yield ps.update(learnt.model, [*data[:99], 7, *data[:99]])
    yield ps.reduce(ps.learn(cases, "fixed", depth=2, traces=True).model, max_states=2)
    yield ps.reduce(sources.random_machine(rng, 5, 2, absent=0), max_states=2)


def altered(rng, ledger, n_steps):
    """One cell takes the value of another in its column, or the next value."""
    parts = {"states": ledger.states, "transitions": ledger.transitions}
    part = rng.choice(list(parts), p=[0.25, 0.75])
    name = rng.choice([f for f in parts[part]._fields if f not in ("ids", "labels", "contexts")])
    column = getattr(parts[part], name).copy()
    row = rng.integers(len(column))
    column[row] = rng.choice(column) if rng.random() < 0.7 else column[row] + 1
    parts[part] = parts[part]._replace(**{name: column})
    lives = (parts[part].first <= parts[part].last) & (parts[part].last < n_steps)
    return Ledger(ledger.alphabet, **parts), lives.all()


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_building_every_machine(seed):
    rng, verdicts = np.random.default_rng(seed), Counter()
    for run in runs(rng):
        claims = Claims.of(run.steps)
        assert judge(run.ledger, claims, "new") is None
        for _ in range(60):
            ledger, in_range = altered(rng, run.ledger, len(run))
            states = ledger.states
            shared = any(
                len(nodes := states.nodes[(states.first <= k) & (k <= states.last)])
                > len(set(nodes))
                for k in range(len(run))
            )
            sound = bool(in_range and not shared and is_sound(ledger, run.steps))
            assert (judge(ledger, claims, "0.1.0") is None) == sound
            verdicts[sound] += 1
    assert min(verdicts[True], verdicts[False]) > 20


def test_the_rate_of_a_given_machine_is_checked_unless_its_release_solved_it_inexactly():
    run = ps.Run.of(sources.even())
    claims = Claims.of([run.steps[0]._replace(entropy_rate=0.5)])
    assert judge(run.ledger, claims, "0.2.0").message == "its entropy rate is wrong"
    assert judge(run.ledger, claims, "0.1.0") is None
