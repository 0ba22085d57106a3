import pytest

import pfsastore as ps
from pfsastore.store.audit import transfer
from tests.store.plain_sql import everything, sql


@pytest.fixture(params=["to sqlite", "to postgresql"])
def target(request, tmp_path):
    if request.param == "to sqlite":
        return str(tmp_path / "backup.db")
    server = request.getfixturevalue("postgres_server")
    url = server.new_database()
    request.addfinalizer(lambda: server.drop(url))  # noqa: PT021
    return url


def test_a_backup_holds_every_name_and_can_be_repeated(store, target, coin, populated):
    assert [one.name for one in store.backup(target)] == list(store.checkpoint())
    store.save("pump", coin)
    with ps.open(target) as copy:
        assert {one.name: one.versions for one in store.backup(copy) if one.events} == {"pump": 1}
        assert copy.verify(expect=store.checkpoint()) == []
        assert all(copy.dump(name) == store.dump(name) for name in store.checkpoint())


def test_a_backup_shows_one_moment_and_holds_up_no_writer(store, url, target, coin, monkeypatch):
    for name in "abc":
        store.save(name, coin)
    before, absorb = store.checkpoint(), transfer.absorb

    def absorb_while_others_write(*arguments):
        with ps.open(url, timeout=0) as other:
            for name in "abcd":
                other.save(name, coin)
            other.purge("c", confirm="c")
        return absorb(*arguments)

    monkeypatch.setattr(transfer, "absorb", absorb_while_others_write)
    store.backup(target)
    with ps.open(target) as copy:
        assert (copy.checkpoint(), copy.verify()) == (before, [])


def test_a_backup_that_is_refused_changes_nothing(store, url, tmp_path, coin):
    target = str(tmp_path / "backup.db")
    for name in "ab":
        store.save(name, coin)
    store.backup(target)
    before = everything(target)
    store.save("a", coin)
    store.purge("b", confirm="b")
    with pytest.raises(ps.PfsaError, match="'b' was purged"):
        store.backup(target)
    store.save("c", coin)
    sql(url, "UPDATE pfsa_runs SET author = 'other' WHERE model_id = 3")
    with pytest.raises(ps.PfsaError, match="c:1"):
        store.backup(target, confirm_purge=True)
    assert everything(target) == before


def test_a_first_backup_that_is_refused_leaves_nothing_that_passes_for_one(
    store, url, target, coin
):
    store.save("m", coin)
    sql(url, "UPDATE pfsa_runs SET author = 'other'")
    with pytest.raises(ps.PfsaError, match="m:1"):
        store.backup(target)
    with ps.open(target) as copy, pytest.raises(ps.PfsaError, match="no store"):
        copy.verify()


def test_a_backup_onto_itself_adds_nothing(store, coin):
    store.save("m", coin)
    assert [one.events for one in store.backup(store)] == [0]
