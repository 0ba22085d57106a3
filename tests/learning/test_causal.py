import numpy as np
import pytest

import pfsastore as ps
from tests import sources
from tests.rules import assert_sound


def test_the_even_process_is_found_by_merging_its_refinement():
    run = ps.learn(sources.even().sample(50_000), "causal")
    assert [step.op for step in run.steps] == ["init", "merge"]
    assert sorted(run[0].labels) == ["0", "01", "011"]
    assert sorted(run[0].labels[run[0].row(s)] for s in run.steps[1].facts["pair"]) == ["0", "011"]
    assert (run.machine.n_states, run.machine.depth) == (2, None)
    assert_sound(run)


@pytest.mark.parametrize("seed", range(8))
def test_every_version_holds_all_the_data_and_scores_as_its_record_says(seed):
    rng, traces = np.random.default_rng(seed), seed % 2 == 1
    make = sources.random_traces_machine if traces else sources.random_minimal
    data = make(rng, 5, 3).sample(1000 if traces else 20_000, seed)
    run = ps.learn(data, "causal", traces=traces)
    assert len(run.steps) > 1
    assert run.provenance.details["skipped"] < 100
    for k, step in enumerate(run.steps):
        assert run[k].counts.sum() == run.machine.counts.sum()
        assert ps.Model(run[k]).log_loss(data) == pytest.approx(step.entropy_rate, abs=0.003)


@pytest.mark.parametrize("method", ["causal", "auto"])
def test_random_minimal_sources_have_their_exact_size(method):
    rng = np.random.default_rng(77)
    for trial in range(10):
        source = sources.random_minimal(rng, 3 + trial % 5, 2 + trial % 3, absent=0.1 * (trial % 2))
        run = ps.learn(source.sample(1_000_000, trial), method)
        assert run.machine.n_states == source.n_states
        assert ps.distance(run.machine, source) < 0.003


def test_a_source_that_no_word_synchronises():
    source = ps.Machine("ab", [[0, 1], [1, 2], [2, 0]], [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    run, held_out = ps.learn(source.sample(300_000), "causal"), source.sample(100_000, 1)
    assert run.machine.n_states == 3
    assert run.model.log_loss(held_out) < ps.Model(source).log_loss(held_out) + 0.002


@pytest.mark.parametrize("shape", [(5, 4), (30, 8), (70, 6), (70, 300)])
def test_traces_come_within_one_percent_of_the_true_perplexity(shape):
    source = sources.random_traces_machine(np.random.default_rng(shape), *shape)
    model, held_out = ps.learn(source.sample(20_000), traces=True).model, source.sample(20_000, 1)
    assert model.machine.n_states == shape[0]
    assert (
        2 ** (ps.Model(source).log_prob(held_out).mean() - model.log_prob(held_out).mean()) < 1.01
    )


def test_traces_start_and_end():
    run = ps.learn([["open", "close"], [], ["open", "read", "close"], []] * 200, traces=True)
    chances = 2 ** run.model.log_prob([[], ["open", "close"], ["open"], ["close"]])
    assert chances == pytest.approx([0.5, 0.25, 0, 0], abs=0.005)
    assert {tuple(trace) for trace in run.machine.sample(200)} == {
        (),
        ("open", "close"),
        ("open", "read", "close"),
    }
    assert ps.learn([[], []], traces=True).machine.sample(2) == [[], []]


def test_the_sepsis_log_beats_every_fixed_order(public_data):
    cases = ps.read(public_data / "eventlog/sepsis.csv", column="Activity", case="Case ID")
    train, held_out = cases[:840], cases[840:]
    chains = [ps.learn(train, "fixed", depth=depth).model.log_loss(held_out) for depth in range(8)]
    assert ps.learn(train).model.log_loss(held_out) < min(chains)
