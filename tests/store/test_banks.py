import pickle
from dataclasses import replace

import pytest

import pfsastore as ps
from pfsastore.store.db import schema
from pfsastore.store.runs import layers
from tests.store.every_kind import two_waves
from tests.store.histories import member, with_bank
from tests.store.plain_sql import everything, sql

FOUND = "source, symbol, target, count, probability"


@pytest.fixture(scope="module")
def signal_run():
    run = ps.learn(two_waves(0), "tree", max_depth=2)
    assert len(run.model.bank) > 10
    return run


def assert_same_bank(found, expected):
    assert list(found) == list(expected)
    for name, one in expected.items():
        assert (found[name], found[name].provenance) == (one, one.provenance)
        assert found[name].machine.identical(one.machine)


def bank_rows(bank):
    return sorted(
        (name, a, str(symbol), b, edge.get("count"), edge["probability"])
        for name, one in bank.items()
        for a, b, symbol, edge in one.machine.to_networkx().edges(keys=True, data=True)
    )


def test_a_loaded_bank_needs_no_store(url, signal_run):
    with ps.open(url) as store:
        store.save("m", signal_run)
        first, head, run = store.load("m:1"), store.load("m"), store.load_run("m")
        store.purge("m", confirm="m")
    for model in first, pickle.loads(pickle.dumps(head)), run.model:
        assert_same_bank(model.bank, signal_run.model.bank)
    assert head == signal_run.model == head
    assert {table for table, rows in everything(url).items() if rows} == {
        schema.models.name,
        schema.events.name,
    }


def test_runs_share_a_bank_that_they_do_not_change(store, url, run):
    a, b, c = map(member, range(3))
    store.save("m", with_bank(run, {"x": a, "y": b, "twin": a}))
    store.save("m", ps.reduce(store.load("m"), max_states=1))
    store.save("m", with_bank(run, dict(store.load("m").bank)))
    assert sql(url, "SELECT count(*) FROM pfsa_layers") == [(1,)]
    store.save("m", replace(store.load("m"), bank=dict(store.load("m").bank) | {"y": c}))
    assert_same_bank(store.load("m^1").bank, {"x": a, "y": b, "twin": a})
    assert_same_bank(store.load("m").bank, {"x": a, "y": c, "twin": a})
    assert store.verify() == []


def test_an_update_stores_the_counts_that_it_adds(store, url, signal_run, monkeypatch):
    monkeypatch.setattr(layers, "_MOST_LAYERS", 3)
    few = dict(list(signal_run.model.bank.items())[:3])
    run = ps.learn(two_waves(0), "tree", like=replace(signal_run.model, bank=few))
    first = store.save("m", run)
    expected = {first.number: run.model}
    for k, base in enumerate([0, 1, 2, 1]):  # the third starts afresh, and the last is a branch
        start = store.rollback(f"m:{first.number + base}").head.number
        (before,) = sql(url, "SELECT count(*) FROM pfsa_member_transitions")[0]
        data = two_waves(1 + k // 2)[:60]  # the same data can give the same layer twice
        model = expected[store.update("m", data).number] = ps.update(expected[start], data).model
        old, new = (bank_rows(one.bank) for one in (expected[start], model))
        changed = {row[:-1] for row in new} - {row[:-1] for row in old}
        assert 0 < len(changed) < len(new)
        grown = sql(url, "SELECT count(*) FROM pfsa_member_transitions")[0][0] - before
        assert grown == len(new if k == 2 else changed)
    for number, model in expected.items():
        assert_same_bank(store.load(f"m:{number}").bank, model.bank)
        shown = f"SELECT member, {FOUND} FROM bank_transitions WHERE version = {number}"
        assert sorted(sql(url, shown)) == bank_rows(model.bank)
    assert store.verify() == []


def counted(*counts):
    return {"x": ps.Model(ps.Machine.from_counts("ab", [[0, 0]], [counts]))}


def test_wrong_rows_spoil_every_version_that_has_their_layer(store, url, coin):
    for counts in (1, 0), (2, 0), (2, 1), (1, 1), (1, 0), (2, 0):
        store.save("m", ps.Model(coin, bank=counted(*counts)))
        assert store.load("m").bank == counted(*counts)
    sql(url, "UPDATE pfsa_member_transitions SET count = 7 WHERE layer = 2")
    assert [problem.versions for problem in store.verify()] == [(2,), (3,), (6,)]


def test_no_save_builds_on_a_damaged_layer(store, url, coin):
    store.save("m", ps.Model(coin, bank=counted(1, 1)))
    sql(url, "UPDATE pfsa_layers SET document = '{}'")
    with pytest.raises(ps.PfsaError, match="layer is damaged"):
        store.save("m", ps.Model(coin, bank=counted(1, 1)))
    assert store.save("m", ps.Model(coin, bank=counted(2, 1))).number == 2
    assert store.load("m").bank == counted(2, 1)


def test_the_views_keep_the_bank_and_the_main_machine_apart(store, url, run, coin):
    bank = {"learnt": member(0), "given": ps.Model(coin)}
    number = store.save("m", with_bank(run, bank)).number
    shown = sql(url, f"SELECT member, {FOUND} FROM bank_transitions WHERE version = 1")
    assert sorted(shown) == bank_rows(bank)
    main = sql(url, f"SELECT '', {FOUND} FROM version_transitions WHERE version = {number}")
    assert sorted(main) == bank_rows({"": run})


def test_a_bank_travels_in_a_history(store, signal_run, tmp_path):
    with ps.open(":memory:") as source:
        source.save("m", signal_run)
        source.copy("m", store)
        source.save("m", ps.update(source.load("m"), two_waves(1)))
        ps.export(source.dump("m"), tmp_path / "history.json")
        store.absorb(ps.import_file(tmp_path / "history.json"))
        assert store.verify(expect=source.checkpoint()) == []
        assert_same_bank(store.load("m").bank, source.load("m").bank)
        assert store.load("m").bank != store.load("m^1").bank


@pytest.mark.parametrize("format", ["json", "graphml", "csv"])
def test_a_bank_travels_in_every_export_that_imports(signal_run, tmp_path, format):
    ps.export(signal_run, tmp_path / f"x.{format}")
    back = ps.import_file(tmp_path / f"x.{format}")
    assert_same_bank(getattr(back, "model", back).bank, signal_run.model.bank)


def test_what_could_not_be_loaded_is_refused_at_the_save(tmp_path, coin):
    class Mirrored(ps.Edges):
        def _codes(self, values):
            return super()._codes(-values)

    odd = replace(member(0), symbolizer=Mirrored([0.0]))
    nested = replace(member(0), bank={"x": member(1)})
    store = ps.open(tmp_path / "models.db")
    for model, cause in (
        (odd, "Mirrored is not one of"),
        (ps.Model(coin, bank={"x": odd}), "Mirrored is not one of"),
        (ps.Model(coin, bank={"x": nested}), "with no bank"),
    ):
        with pytest.raises(ps.PfsaError, match=cause):
            store.save("m", model)
        with pytest.raises(ps.PfsaError, match=cause):
            ps.export(model, tmp_path / "x.json")
    assert not list(tmp_path.iterdir())
