import numpy as np
import pytest

import pfsastore as ps
from tests.signals import echoing_stays, independent_stays, unsmoothed


@pytest.fixture(scope="module")
def echo():
    return ps.learn(echoing_stays(800), "runs").model


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_remembered_where_the_past_says_nothing(seed):
    data = independent_stays(3000, seed)
    assert ps.learn(data, "runs").machine.identical(ps.learn(data, "dwell").machine)


def test_the_stay_before_is_remembered_where_it_helps(echo):
    start = [0] * 5
    assert unsmoothed(echo).next_change([*start, *[1] * 6, 0]).mean == pytest.approx(6, abs=0.2)
    assert echo.next_change([*start, *[1] * 6, 0]).median == 6
    assert echo.next_change([*start, *[1] * 41, 0]).mean == pytest.approx(41, abs=0.2)
    assert "1:4-7 0:3" in echo.machine.labels
    assert not [label for label in echo.machine.labels if " 1:" in label]
    test, dwell = echoing_stays(300, 1), ps.learn(echoing_stays(800), "dwell").model
    assert echo.log_loss(test) < 0.85 * dwell.log_loss(test)


def test_memory_reaches_past_stays_that_say_nothing():
    rng = np.random.default_rng(0)
    words = [list("aac" * 1 + "ddee"), list("bbc" + "ddff")]
    data = [symbol for i in rng.integers(2, size=500) for symbol in words[i]]
    model = unsmoothed(ps.learn(data, "runs").model)
    assert model.forecast(list("eeaacdd"), 1)[0, 4] == 1
    assert model.forecast(list("eebbcdd"), 1)[0, 5] == 1
    forgetful = unsmoothed(ps.learn(data, "runs", memory=1).model)
    assert forgetful.forecast(list("eeaacdd"), 1)[0, 4] == pytest.approx(0.5, abs=0.05)


def test_it_backs_off_to_a_state_with_the_same_symbol_and_time(echo):
    machine = echo.machine
    present = [label.split()[-1].rstrip("+").split(":") for label in machine.labels]
    longest = {s: max(int(time) for symbol, time in present if symbol == s) for s in "01"}
    for (symbol, time), targets in zip(present, machine.delta.tolist(), strict=True):
        for other, target in zip("01", targets, strict=True):
            expected = min(int(time) + 1, longest[other]) if other == symbol else 1
            assert present[target] == [other, str(expected)]
    overlong = [0, *[1] * 6, *[0] * 20]
    assert echo.next_change(overlong).mean == pytest.approx(22, abs=0.3)


def test_counts_are_those_of_the_machines_own_walk():
    data = np.concatenate(
        [echoing_stays(400), independent_stays(200, 0, lambda r, n: r.geometric(0.05, n)) % 2]
    )
    machine = ps.learn(data, "runs").machine
    first = np.flatnonzero(np.diff(data))[0] + 1
    state, counts = machine.row("0:1"), np.zeros_like(machine.counts)
    for symbol in data[first + 1 :]:
        counts[state, symbol] += 1
        state = machine.delta[state, symbol]
    assert np.array_equal(counts, machine.counts)


def test_an_update_keeps_the_back_off(echo):
    updated = ps.update(echo, echoing_stays(50, 2)).machine
    assert np.array_equal(updated.delta, echo.machine.delta)


@pytest.mark.parametrize("options", [{"memory": -1}, {"min_count": 1}, {"max_stay": 0}])
def test_bad_options(options):
    with pytest.raises(ps.PfsaError, match=next(iter(options))):
        ps.learn("aabb", "runs", **options)
