from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pfsastore as ps
from pfsastore.data.coding import digest, to_symbols
from pfsastore.data.intake import as_dataset, joined, with_rows_of_codes

CODES = [0, 1, 1, 2, 0, 1, 2, 2, 0] * 20


def counted(data, **options):
    return ps.learn(data, "fixed", depth=1, **options)


@pytest.mark.parametrize(
    "make",
    [tuple, iter, np.array, pd.Series, pl.Series, bytes, lambda x: np.array(x, ">i2")[:, None]],
)
def test_every_container_gives_one_model_and_one_digest(make):
    run, plain = counted(make(CODES)), counted(CODES)
    assert run.machine == plain.machine
    assert run.provenance.data_digest == plain.provenance.data_digest


@pytest.mark.parametrize(
    "data",
    [
        [0, 0, 0, None, 1, 1, 1],
        [0, 0, 0, float("nan"), 1, 1, 1],
        [[0, 0, 0], [], [1, 1, 1]],
        [np.zeros(3, int), np.ones(3, np.uint8)],
        np.ma.masked_equal([0, 0, 0, 9, 1, 1, 1], 9),
        pd.Series([0, 0, 0, None, 1, 1, 1], dtype="Int64"),
        pd.Series([0, 0, 0, None, 1, 1, 1], dtype="category"),
        pd.DataFrame({"a": [0, 0, 0, None, 1, 1, 1]}, dtype="Int64"),
        pl.Series([0, 0, 0, None, 1, 1, 1]),
        pl.DataFrame({"a": [0, 0, 0, None, 1, 1, 1]}),
        pl.Series([[0, 0, 0, None], [1, 1, 1]]),
    ],
)
def test_nothing_is_counted_across_a_break(data):
    machine = counted(data).machine
    assert machine.alphabet == (0, 1)
    assert machine.counts.tolist() == [[2, 0], [0, 2]]


def test_unusual_arrays_keep_their_meaning():
    assert counted([np.ones(3, np.uint64), -np.ones(3, np.int64)]).machine.alphabet == (-1, 1)
    assert counted([np.array(1), np.array(2)] * 3).machine.alphabet == (1, 2)
    assert counted(np.array([b"a", b"\xff"] * 3)).machine.alphabet == ("a", "ÿ")
    assert counted(np.array(["a", ""] * 3)).machine.alphabet == ("", "a")
    assert counted(np.arange(50, dtype=np.longdouble)).machine.n_states == 4


def test_symbols_keep_their_type_and_are_sorted():
    assert counted(["b", 1, "1", "a"] * 5).machine.alphabet == (1, "1", "a", "b")
    assert repr(counted([True, False] * 5).machine.alphabet) == "(False, True)"
    assert counted("é😀a" * 5).machine.alphabet == ("a", "é", "😀")
    assert counted(["ab", "", "b"], traces=True).machine.alphabet == ("a", "b", ps.END)
    assert counted([2**70, -1] * 3).machine.alphabet == (-1, 2**70)


@pytest.mark.parametrize("seed", range(20))
def test_integer_codes_match_numpy(seed):
    rng = np.random.default_rng(seed)
    spread = rng.choice([3, 60, 70, 10**6])
    values = rng.choice(rng.integers(spread, size=6) + rng.integers(-100, 100), 5000)
    values[1234] += rng.integers(2) * 500  # one far value, which a probe would miss
    alphabet, codes = np.unique(values, return_inverse=True)
    symbols = to_symbols(as_dataset(values))
    assert symbols.alphabet == tuple(alphabet)
    assert (symbols.codes == codes).all()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([], "empty"),
        ("", "empty"),
        ([[], []], "empty"),
        ([None, None], "no symbols"),
        ([float("nan")] * 3, "no values"),
        ([[0.1, 0.2], [0.3, 0.4]], "samples by channels"),
        (list(range(65)), r"symbolizer=.*alphabet="),
        (np.arange(20_000), r"symbolizer=.*alphabet="),
        ([str(i) for i in range(20_000)], "limit"),
        ([1, [2]], "mixes"),
        ([[[1]]], "nested"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (["a", 1.5], "float"),
        ({"a": 1}, "dict"),
        (7, "int"),
        (["ac" * 200, "gt" * 200], "long strings"),
    ],
)
def test_bad_data_names_its_cause(data, words):
    with pytest.raises(ps.PfsaError, match=words):
        ps.learn(data)


def test_an_alphabet_makes_numbers_symbols():
    assert len(counted(list(range(100)) * 2, alphabet=range(100)).machine.alphabet) == 100
    run = counted([2.0, 1.0, 2.0], alphabet=[3, 2, 1])
    assert (run.machine.alphabet, run.model.symbolizer) == ((3, 2, 1), None)
    with pytest.raises(ps.PfsaError, match="'c'"):
        counted("abc", alphabet="ab")


def test_the_digest_notices_values_and_breaks():
    variants = [[0, 1, 1], [0, 1, 0], [0, 2, 2], [[0, 1], [1]], "011", [0.0, 1.0, 1.0]]
    assert len({counted(data).provenance.data_digest for data in variants}) == len(variants)


def test_weights_follow_their_sequences_and_change_the_digest():
    plain = as_dataset([[0, 1], [1], [0]])
    weighted = replace(plain, weights=np.array([5, 1, 7]))
    assert weighted[[2, 0]].weights.tolist() == [7, 5]
    assert joined([weighted, as_dataset([1, 1])]).weights.tolist() == [5, 1, 7, 1]
    assert joined([plain, plain]).weights is None
    assert digest(weighted) != digest(plain)


def test_joined_files_can_be_told_apart():
    a = replace(as_dataset([[0, 1], [1]]), source="a")
    b = replace(as_dataset([1, 0, 0]), source="b")
    data = joined([joined([a, b]), a])
    assert data.parts == (("a", 0, 2), ("b", 2, 3), ("a", 3, 5))
    assert [digest(one) for one in data.by_file()] == [digest(x) for x in (a, b, a)]
    assert joined([a, as_dataset([1])]).parts == ()


def test_a_panel_of_codes_has_a_sequence_in_each_row():
    panel = np.random.default_rng(0).integers(1, 4, (200, 11))
    expected = counted(panel.tolist())
    for run in (counted(panel), counted(panel, alphabet=[1, 2, 3])):
        assert (run.machine, run.model.symbolizer) == (expected.machine, None)
    assert expected.model.log_loss(panel) == expected.model.log_loss(panel.tolist())
    spells = np.repeat(panel[:, :2], 20, axis=1)
    with pytest.raises(ps.PfsaError, match="sequences of codes, or samples by channels"):
        counted(np.repeat(spells, 3, axis=0))


def test_whole_readings_of_sensors_are_samples_by_channels():
    rng = np.random.default_rng(0)
    waves = np.rint(20 * np.sin(np.arange(900)[:, None] / [7, 11, 13, 17, 19])).astype(int)
    switches = np.repeat(rng.integers(2, size=(90, 8)), 10, axis=0)
    for readings in (waves, switches, rng.integers(3, size=(900, 3)), rng.poisson(9, (900, 6))):
        assert with_rows_of_codes(as_dataset(readings), told=False).values.shape == readings.shape
    assert ps.learn(waves, "fixed").model.symbolizer is not None


def test_codes_that_pandas_made_floats_stay_symbols():
    assert counted(pd.Series([1, 2, None, 5, 1] * 9)).machine.alphabet == (1, 2, 5)
    assert as_dataset(pd.Series([1.0, 2.0])).is_signal
    assert as_dataset(pd.Series([1.5, None])).is_signal


@pytest.mark.parametrize("data", [np.array(1.5), np.zeros((5, 0))])
def test_an_array_without_values_along_an_axis_is_refused(data):
    with pytest.raises(ps.errors.DataError):
        ps.learn(data)
