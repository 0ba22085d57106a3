"""Laws 2, 3, 4 and 6, for every method on every kind of data."""

from itertools import pairwise

import numpy as np
import pytest

import pfsastore as ps
from tests.laws.cases import EVERY_CASE, Case

every_case = pytest.mark.parametrize(("kind", "method", "seed"), EVERY_CASE)
with_auto = pytest.mark.parametrize(
    ("kind", "method", "seed"), [case for case in EVERY_CASE if case[1] == "auto"]
)


@with_auto
def test_a_budget_buys_the_best_that_fits_it(kind, method, seed):
    case = Case(kind, method, seed)
    data, held_out = case.draw(20_000), case.draw(40_000)
    chains = [Case(kind, "fixed", seed).learn(data, depth=depth).model for depth in range(4)]
    chains = [(chain.machine.n_states, chain.log_loss(held_out)) for chain in chains]
    best = np.inf
    for budget in 2, 4, 8, 16, 32:
        model = case.learn(data, max_states=budget).model
        loss = model.log_loss(held_out)
        best = min(best, *(bits for size, bits in chains if size <= budget))
        assert model.machine.n_states <= budget
        assert loss <= best + 0.01
        best = min(best, loss)


@every_case
def test_more_states_cost_no_loss_and_a_looser_eta_no_states(kind, method, seed):
    case = Case(kind, method, seed)
    model = case.learn(data := case.draw(2_000)).model
    rates = [ps.reduce(model, max_states=n).machine.entropy_rate for n in (2, 4, 8, 16)]
    assert all(after <= before + 0.01 for before, after in pairwise(rates))
    sizes = [ps.reduce(model, eta, data).machine.n_states for eta in (0.03, 0.06, 0.2)]
    assert sizes == sorted(sizes, reverse=True)


@every_case
def test_many_small_updates_equal_one_large_one(kind, method, seed):
    case = Case(kind, method, seed)
    model = small = case.learn(case.draw()).model
    pieces = [case.draw(40) for _ in range(30)]
    for piece in pieces:
        small = ps.update(small, piece).model
    together = (
        [part for piece in pieces for part in piece] if kind in ("traces", "panel") else pieces
    )
    large, held_out = ps.update(model, together).model, case.draw()
    assert small.log_loss(held_out) == pytest.approx(large.log_loss(held_out), abs=0.005)
    assert small.machine.counts.sum() == pytest.approx(large.machine.counts.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("kind", "method", "seed"), [case for case in EVERY_CASE if case[0] in ("traces", "panel")]
)
def test_the_order_of_sequences_changes_nothing(kind, method, seed):
    case = Case(kind, method, seed)
    data = case.draw()
    given, ordered = case.learn(data).machine, case.learn(sorted(data)).machine
    assert given.n_states == ordered.n_states
    assert given.entropy_rate == pytest.approx(ordered.entropy_rate, abs=1e-9)


@every_case
def test_scores_forecasts_paths_and_alarms_share_one_distribution(kind, method, seed):
    case = Case(kind, method, seed)
    model, data = case.learn(case.draw(1_200)).model, case.draw(200)
    if model.mode == "stream" and kind != "panel":
        assert np.allclose(model.anomaly_scores(data).surprisal, model.surprisal(data))
    alphabet, bare = model.machine.alphabet, ps.Model(model.machine, mode=model.mode)
    longest = max(case.sequences(model, data), key=len)
    history = [alphabet[code] for code in longest[: min(len(longest) - 1, 30)]]
    forecast = bare.forecast(history, 2)
    for symbol, chance in zip(alphabet, forecast[0], strict=True):
        if model.mode == "jumps" and [symbol] == history[-1:]:
            continue
        scored = bare.surprisal([history if symbol is ps.END else [*history, symbol]])
        assert chance == pytest.approx(2 ** -scored[len(history)], rel=1e-9)
    paths = bare.sample_paths(history, 2, n=1_000).tolist()
    shares = [[np.mean([path[t] == s for path in paths]) for s in alphabet] for t in (0, 1)]
    assert np.allclose(shares, forecast, atol=0.07)


@every_case
def test_data_of_another_kind_is_refused(kind, method, seed):
    case = Case(kind, method, seed)
    model = case.learn(case.draw(400)).model
    if kind == "signal":
        others = [list("abab"), np.array([0, 1, 2, 1]), np.zeros((9, 2))]
    else:
        others = [[np.linspace(0, 1, 9)], [list(map(str, model.machine.alphabet[:2])) * 3]]
    for other in others:
        for use in model.log_loss, model.anomalies, lambda data: ps.update(model, data):
            with pytest.raises(ps.PfsaError):
                use(other)
