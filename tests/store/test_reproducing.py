from dataclasses import replace

import numpy as np
import pytest

import pfsastore as ps
from tests import sources


@pytest.fixture
def store():
    with ps.open(":memory:") as store:
        yield store


A, B, C = (sources.lag3().sample(1500 + seed, seed) for seed in range(3))
SIGNAL = np.sin(np.arange(1500) / 5) + np.random.default_rng(0).normal(0, 0.1, 1500)


def history(store):
    store.save("m", ps.learn(A, "fixed", depth=2))
    store.save("m", ps.split(store.load("m"), "01", A))
    store.update("m", B)
    store.revert(store.save("m", ps.merge(store.load("m"), "00", "10")))
    return store.save("m", ps.reduce(store.load("m"), max_states=1, data=C))


def test_every_operation_is_redone_from_data_in_any_order(store):
    head = history(store)
    done = store.reproduce("m", C, list(A), B.astype(np.uint8))
    assert (done.ok, done.runs, done.steps) == (True, 6, head.number)
    assert all(store.reproduce(version, [A, B], C) for version in store.log("m"))


def test_pieces_that_are_given_again_together_stay_the_same_pieces(store):
    store.save("m", ps.learn(A, "fixed", depth=2))
    pieces = store.update("m", B).provenance.data
    store.save("m", ps.split(store.load("m"), "01", [A, B]))
    head = store.save("m", ps.reduce(store.load("m"), max_states=2, data=[B, A]))
    assert head.provenance.pieces == pieces
    assert store.reproduce("m", A, B).ok


def test_missing_data_is_named(store):
    history(store)
    done = store.reproduce("m", A, B[::-1])
    assert not done.ok
    assert [(piece.length, piece.counted) for piece in done.missing] == [
        (1501, True),
        (1502, False),
    ]
    assert "1,501 values" in str(done)


def test_runs_in_memory_other_names_and_bare_models_are_followed(store):
    learnt = ps.learn(A, "dmarkov", max_depth=4, min_gain=0)
    store.save("chain", ps.reduce(ps.update(learnt.model_at(5), B), max_states=3))
    store.save("bare", learnt.model_at(3))
    store.save("copy", store.load("chain"))
    store.save("more", ps.update(store.load("copy"), C))
    store.save("given", ps.Machine.from_counts([0, 1], [[0, 0]], [[3, 4]]))
    assert "given" in store.reproduce("given").problem
    store.update("given", A)
    for name in store.names():
        assert store.reproduce(name, A, B, C).ok, name
    store.purge("chain", confirm="chain")
    assert "not in this store" in store.reproduce("more", A, B, C).problem


@pytest.mark.parametrize(
    "options", [{}, {"symbolizer": ps.Quantile(3)}, {"symbolizer": ps.Edges([0.0]), "bank": True}]
)
def test_a_signal_is_redone_with_its_symbolizer_and_bank(store, options, tmp_path):
    paths = tmp_path / "a.txt", tmp_path / "b.txt"
    for path, values in zip(paths, np.split(SIGNAL[:1000], 2), strict=True):
        np.savetxt(path, values)
    store.save("m", ps.learn(ps.read(paths), "tree", seed=3, **options))
    store.update("m", SIGNAL[1000:])
    store.save("like", ps.learn(SIGNAL[::-1], like=store.load("m")))
    assert store.reproduce("m", *paths[::-1], SIGNAL[1000:]).ok
    assert store.reproduce("like", SIGNAL[::-1]).ok


def test_another_model_under_the_right_provenance_is_found(store):
    right, wrong = ps.learn(SIGNAL, "tree").model, ps.learn(SIGNAL[::-1] ** 3, "tree").model
    member = next(iter(right.bank))
    made = right.provenance
    for forged, words in [
        (replace(right, machine=wrong.machine), "differ"),
        (replace(right, symbolizer=wrong.symbolizer), "symbolizer"),
        (replace(right, bank={**right.bank, member: wrong.bank[member]}), member),
        (replace(right, provenance=replace(made, seed=5)), "seed"),
        (replace(right, calibration=wrong.calibration), "calibration"),
        (
            replace(right, provenance=made.with_pieces(made.listed + wrong.provenance.listed)),
            "lists",
        ),
    ]:
        version = store.save("m", forged)
        assert store.check_data("m", SIGNAL)
        done = store.reproduce("m", SIGNAL)
        assert (done.ok, done.differs) == (False, version.ref)
        assert words in done.problem


def test_the_first_step_that_differs_is_named_with_the_version_that_made_it(store):
    right, wrong = (ps.learn(A, "dmarkov", max_depth=4, min_gain=0, split_states=n) for n in (4, 9))
    wrong.model = replace(wrong.model, provenance=replace(right.provenance, package_version="0.0"))
    store.save("m", wrong)
    store.update("m", B)
    done = store.reproduce("m", A, B)
    assert (done.differs, done.other_versions) == (f"m:{len(right) + 1}", ("0.0",))
    assert "pfsastore 0.0" in str(done)
