import numpy as np
import pytest

import pfsastore as ps

LOG = [["open", *["read"] * (1 + i % 6), "close"] for i in range(90)]


def test_the_odd_case_comes_first_with_its_worst_event():
    first, second, *_ = ps.unusual([*LOG, ["open", "read", "close", "read", "close"], LOG[5]])
    assert (first.case, first.flagged, first.length) == (90, True, 5)
    assert (first.event, first.after, first.position) == ("read", "close", 3)
    assert not second.flagged


def test_no_case_is_scored_by_a_model_that_learnt_it():
    cases = [*LOG, ["open", *["retry"] * 12, "close"]]
    (held_out,) = ps.unusual(cases, top=1, method="fixed", folds=3)
    model = ps.learn(cases, "fixed", traces=True).model
    seen = next(case for case in ps.unusual(cases, model) if case.case == 90)
    assert held_out.case == 90
    assert held_out.score > 5 * seen.score


def test_a_case_that_stops_early_names_its_end():
    (found,) = ps.unusual([["open", "read"]], ps.learn(LOG, traces=True))
    assert (found.event, found.position, found.flagged) == (ps.END, 2, True)


def test_sepsis_cases_are_not_ranked_by_length(public_data):
    log = ps.read(public_data / "eventlog/sepsis.csv", "Activity", case="Case ID")
    found = ps.unusual(log)
    assert sorted(case.case for case in found) == sorted(log.case_ids)
    assert abs(np.corrcoef([(case.score, case.length) for case in found], rowvar=False)[0, 1]) < 0.3


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ("abc", {}, "one sequence"),
        (LOG, {"folds": 1}, "folds= is 1"),
        (LOG, {"model": ps.Machine("a", [[0]], [[1]])}, "traces=True"),
        (LOG, {"model": ps.Machine([ps.END], [[0]], [[1]]), "depth": 2}, "depth= is for learning"),
    ],
)
def test_bad_input_is_named(cases, options, message):
    with pytest.raises(ps.PfsaError, match=message):
        ps.unusual(cases, **options)
