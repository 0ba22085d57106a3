import itertools

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.automaton.filtering import Walker
from pfsastore.automaton.smoothing import IMPOSSIBLE, Smoothed, smoothed
from tests import naive, sources


@pytest.mark.parametrize("seed", range(30))
def test_surprisal_matches_the_twin_on_data_that_breaks_the_rules(seed):
    rng = np.random.default_rng(seed)
    source = sources.random_machine(rng, 5, 3, absent=0.4)
    machine = ps.learn(source.sample(300), "fixed", depth=seed % 4, alphabet=range(3)).machine
    codes = np.where(rng.random(150) < 0.1, rng.integers(3, size=150), source.sample(150, 1))
    expected = naive.surprisal(machine, smoothed(machine)[0], codes.tolist())
    model = ps.Model(machine)
    np.testing.assert_allclose(model.surprisal(codes), expected, atol=1e-9)
    assert model.log_loss(codes) == pytest.approx(np.mean(expected))
    walker = Walker(model.tables)
    pieces = [walker.feed(piece)[0] for piece in np.array_split(codes.astype(np.int8), 40)]
    assert (np.concatenate(pieces) == model.surprisal(codes)).all()


@pytest.mark.parametrize("room", [0, 1, 24])
def test_a_large_machine_finds_its_state_again_whatever_it_remembers(room, monkeypatch):
    monkeypatch.setattr("pfsastore.automaton.filtering._ROOM", room)
    seen, codes = np.random.default_rng(0).integers(3, size=(2, 200))
    machine = ps.learn(seen, "fixed", depth=5).machine
    expected = naive.surprisal(machine, smoothed(machine)[0], codes.tolist(), lookback=12)
    np.testing.assert_allclose(ps.Model(machine).surprisal(codes), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_share_slots_score_as_the_twin_does(seed, monkeypatch):
    monkeypatch.setattr("pfsastore.automaton.slots._ROOMY", 0)
    rng = np.random.default_rng(seed)
    source = sources.random_machine(rng, 12, 40, absent=0.9)
    machine = ps.learn(source.sample(300), "fixed", alphabet=range(40)).machine
    assert len(machine.slots.morph) < machine.morph.size / 2
    codes = np.where(rng.random(80) < 0.1, rng.integers(40, size=80), source.sample(80, 1))
    expected = naive.surprisal(machine, smoothed(machine)[0], codes.tolist())
    np.testing.assert_allclose(ps.Model(machine).surprisal(codes), expected, atol=1e-9)
    data = [codes.tolist()]
    assert ps.distance(machine, data, 2) == pytest.approx(naive.distance(machine, data, 2))


@pytest.mark.parametrize("repeats", [True, False])
def test_the_average_and_the_rarest_chance_are_those_of_the_whole_table(repeats):
    rng = np.random.default_rng(0)
    for depth in range(3):
        codes = np.repeat(rng.geometric(0.4, 90), rng.integers(1, 9, 90) if repeats else 1)
        machine = ps.learn(codes, "fixed", depth=depth, alphabet=range(30)).machine
        found = Smoothed.of(machine, repeats)
        table = found.table(machine.edges)
        np.testing.assert_allclose(
            found.average(machine.edges, machine.stationary), machine.stationary @ table, atol=1e-8
        )
        rarest = min(table[table > IMPOSSIBLE].min(), 1 / (machine.counts.sum() + 2))
        assert found.unknown == pytest.approx(rarest / 2)


def test_a_state_that_is_never_found_is_never_sure():
    n, codes = 300, np.random.default_rng(0).integers(2, size=600).astype(np.int8)
    ring = np.column_stack([np.roll(np.arange(n), 1), np.arange(n)])
    walk = Walker(ps.Model(ps.Machine([0, 1], ring, [[0.25, 0.75]] * n)).tables).feed(codes)
    np.testing.assert_allclose(walk.bits, -np.log2(np.where(codes, 0.75, 0.25)))
    assert not walk.sure.any()


def test_the_likeliest_state_becomes_sure():
    walk = Walker(ps.Model(sources.even()).tables).feed(np.array([1, 0, 1, 1], np.int8))
    assert walk.sure.tolist() == [False, False, True, True]
    assert walk.rows[[0, 2, 3]].tolist() == [0, 0, 1]


def test_word_probabilities_are_exact():
    machine = sources.rrxor()
    words = [list(word) for word in itertools.product([0, 1], repeat=6)]
    expected = [naive.word_probability(machine, word) for word in words]
    np.testing.assert_allclose(2 ** ps.Model(machine).log_prob(words), expected, atol=1e-8)


def test_a_trace_is_priced_with_its_end():
    model = ps.Model(ps.Machine(["a", ps.END], [[0, 0]], [[0.75, 0.25]]))
    expected = np.log2([0.25, 0.75 * 0.25, 0.75**2 * 0.25])
    assert model.log_prob(["", "a", "aa"]) == pytest.approx(expected)
    assert model.log_prob([[], ["a"], ["a", "a"]]) == pytest.approx(expected)
    assert model.log_loss(["", "a", "aa"]) == pytest.approx(-expected.sum() / 6)


def test_the_unseen_costs_much_but_finitely_and_the_state_is_found_again():
    model = ps.learn("abc" * 300).model
    bits = model.surprisal("abcabbcabxbca")
    assert np.isfinite(bits).all()
    assert 5 < bits[5] < bits[9]
    assert (bits[[6, 7, 8, 11, 12]] < 0.05).all()


def test_a_dropped_symbol_does_not_leave_a_cycle_out_of_phase():
    def noisy(seed):
        rng, cycle = np.random.default_rng(seed), np.resize([0, 0, 1, 2, 1, 3, 2], 20_000)
        return np.where(rng.random(20_000) < 0.02, rng.integers(4, size=20_000), cycle)

    model, slipped = ps.learn(noisy(0), "causal").model, np.delete(noisy(1), [100, 9000])
    assert model.machine.depth is None
    assert model.log_loss(slipped) < model.log_loss(noisy(1)) + 0.01
    walker = Walker(model.tables)
    pieces = [walker.feed(piece)[0] for piece in np.array_split(slipped.astype(np.int8), 999)]
    assert (np.concatenate(pieces) == model.surprisal(slipped)).all()


def test_symbols_of_another_type_are_not_scored_as_strangers():
    with pytest.raises(ps.PfsaError, match="'0' where the model has 0"):
        ps.Model(sources.even()).log_loss("0110")
    assert ps.Model(sources.even()).log_loss("xy") == 30


def test_gaps_keep_their_place_and_breaks_do_not():
    model = ps.Model(sources.independent())
    assert np.isnan(model.surprisal([0, None, 0])).tolist() == [False, True, False]
    assert model.log_loss([0, None, 0]) == 1
    assert model.surprisal([[0], [], [0, 0]]).tolist() == [1, 1, 1]
    assert model.log_prob([[0], [], [0, 0], []]).tolist() == [-1, 0, -2, 0]
    with pytest.raises(ps.PfsaError, match="no symbol"):
        model.log_loss([])
    with pytest.raises(ps.PfsaError, match="signal"):
        model.log_loss([0.5, 0.25])


def test_smoothed_rows_are_distributions():
    chances, unknown = smoothed(ps.learn(sources.example1().sample(500), "fixed", depth=2).machine)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert 0 < unknown < chances.min()
