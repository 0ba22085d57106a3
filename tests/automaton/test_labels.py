import numpy as np
import pytest

import pfsastore as ps
from tests import sources


def relabelled(machine, labels):
    counts = np.rint(machine.flows * 1e9).astype(int) + (machine.morph > 0)
    return ps.Machine.from_counts(machine.alphabet, machine.delta, counts, labels=labels)


@pytest.mark.parametrize("seed", range(30))
def test_a_derived_label_is_distinct_and_is_a_word_that_leads_to_its_state(seed):
    rng = np.random.default_rng(seed)
    source = sources.random_machine(rng, rng.integers(1, 60), rng.integers(1, 5))
    machine = relabelled(source, ["q…"] * source.n_states)
    assert machine.stored_labels == ("q…",) * source.n_states
    for row, label in enumerate(machine.labels):
        assert machine.row(label) == row
        if label.startswith("…"):
            rows = set(range(machine.n_states))
            for code in map(int, label[1:].split()[0]):
                rows = {machine.delta[q, code] for q in rows if machine.morph[q, code]}
            assert row in rows


def test_the_busiest_state_takes_the_shortest_ending():
    counts = [[9, 1, 0, 0], [0, 0, 9, 0], [0, 0, 1, 0], [0, 0, 0, 9], [0, 0, 0, 1]]
    delta = [[1, 2, -1, -1], [-1, -1, 3, -1], [-1, -1, 4, -1], [-1, -1, -1, 0], [-1, -1, -1, 0]]
    alphabet = ["walk in", "ambulance", "triage", ps.END]
    machine = ps.Machine.from_counts(alphabet, delta, counts, labels=["^…"] * 5)
    assert machine.labels == ("^", "…walk in", "…ambulance", "…triage", "…ambulance > triage")


def test_labels_that_say_something_stay():
    given = ["01|11", "a:1|a:2|a:…", "idle", "idle"]
    machine = ps.Machine.from_counts("a", [[1], [2], [3], [0]], [[1]] * 4, labels=given)
    assert machine.labels == ("01|11", "a:1|a:2|…", "idle #2", "idle #3")
    assert machine.row("a:1|a:2|a:…") == 1
    assert ps.Machine("a", [[0]], [[1]], labels=["wait…"]).labels == ("wait…",)
