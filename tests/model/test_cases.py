import numpy as np
import pytest

import pfsastore as ps
from tests import labelled, sources


@pytest.fixture(scope="module")
def model():
    return ps.learn(["abc", "abbc", "abbbc", "ad"] * 50, traces=True).model


def test_each_abnormal_trace_is_one_stretch(model):
    found = {a.case: a for a in model.anomalies(["abc", "ab", "ad", "azc", "", "ca"])}
    assert sorted(found) == [1, 3, 4, 5]
    assert (found[1].start, found[1].stop, found[1].kind) == (3, 5, "surprise")
    assert found[1].detail.startswith("The end after 'b' costs")
    assert found[1].transitions[0].symbol is ps.END
    assert found[3].transitions[0].symbol == "z"


def test_top_goes_on_to_ordinary_traces(model):
    found = model.anomalies(["abc", "ab", "ad"], top=2)
    assert [anomaly.score > 1 for anomaly in found] == [True, False]


def test_a_loop_that_never_ends_is_long():
    loop = ps.Machine(["a", ps.END], [[0, 0]], [[0.9, 0.1]])
    for model in (ps.Model(loop), ps.learn(loop.sample(500), "fixed", traces=True).model):
        (found,) = model.anomalies(["a" * 9, "a" * 900])
        assert (found.case, found.kinds) == (1, ("long",))
    once, often = (ps.update(model, ["a" * 900] * times).model for times in (1, 5))
    assert [len(m.anomalies(["a" * 900], kinds="long")) for m in (once, often)] == [1, 0]


@pytest.mark.parametrize("seed", range(2))
def test_few_fresh_traces_are_flagged_by_any_machine_of_a_run(seed):
    machine = sources.random_traces_machine(np.random.default_rng(seed), 8, 6)
    run, fresh = ps.learn(machine.sample(1000), "tree", traces=True), machine.sample(3000, seed=1)
    for model in (ps.Model(machine), run.model_at(0), run.model_at(len(run) // 2), run.model):
        assert len(model.anomalies(fresh)) <= 0.015 * len(fresh)


def test_a_large_alphabet_is_judged_alike():
    cases = [[f"start {i}", f"stop {i}"] for i in range(50)] * 20
    model = ps.learn(cases, "fixed", traces=True).model
    assert [a.case for a in model.anomalies([*cases[:50], ["start 1", "stop 2"]])] == [50]


@pytest.mark.parametrize("seed", [None, 0])
def test_hdfs_faults_are_flagged_with_few_false_alarms(public_data, seed):
    learnt, normal, abnormal = labelled.hdfs(public_data, seed)
    model = ps.learn(learnt).model
    assert len(model.anomalies(abnormal)) >= 0.99 * len(abnormal)
    assert len(model.anomalies(normal)) <= 0.015 * len(normal)


def test_a_running_case_is_not_charged_for_its_end():
    model = ps.learn(["abcd", "abbcd"] * 200, traces=True).model
    cases = ["", "a", "abb", "ad"]
    assert len(model.anomalies(cases)) == 4
    (found,) = model.anomalies(cases, running=True)
    assert (found.case, found.peak) == (3, 5)
    assert [case.case for case in ps.unusual(cases, model, running=True) if case.flagged] == [3]


def test_next_events_match_their_closed_form():
    machine = ps.Machine(
        ["a", "b", ps.END], [[1, -1, -1], [-1, 1, 0]], [[1, 0, 0], [0, 0.75, 0.25]]
    )
    empty, open_ = ps.Model(machine).next_events(["", "abb"])
    assert (empty.event, empty.remaining) == ("a", pytest.approx(4))
    assert (open_.case, open_.event, open_.remaining) == (1, "b", pytest.approx(3))
    assert open_.probabilities == pytest.approx({"b": 0.75, ps.END: 0.25, "a": 0}, abs=1e-8)


def test_few_helpdesk_cases_are_flagged_when_cut_short(public_data):
    learnt, running = labelled.cut_short(public_data)
    assert len(ps.learn(learnt).model.anomalies(running, running=True)) < 0.05 * len(running)
