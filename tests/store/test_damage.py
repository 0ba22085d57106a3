"""Whatever is edited or deleted, `verify` names the place, and the rest can still be read."""

import contextlib
import itertools

import pytest

import pfsastore as ps
from pfsastore.store.db import schema
from pfsastore.store.runs import pieces
from pfsastore.store.values import DamagedError
from tests.store.histories import small_history
from tests.store.plain_sql import connect, sql

BORN = {"pfsa_states": "first_step", "pfsa_transitions": "first_step", "pfsa_classes": "step"}
READS = [
    lambda store: store.load("m"),
    lambda store: dict(store.load("m:3").bank),
    lambda store: store.load_run("m:3").steps,
    lambda store: store.load_run("m^1").steps,
    lambda store: store.classes("m:3"),
    lambda store: store.log("m^1"),
    lambda store: store.runs("m"),
    lambda store: store.lineage("m"),
    lambda store: store.history(),
    lambda store: store.search("version > 0"),
    lambda store: store.version("m@prod", at="2999-01-01T00:00Z"),
    lambda store: str(store.diff("m:1", "m^1")),
    lambda store: store.trace("m:3", store.load("m:3").machine.state_ids[0]),
    lambda store: store.dump("m"),
]


@contextlib.contextmanager
def restored(connection, table):
    connection.execute(f"CREATE TEMPORARY TABLE kept AS SELECT * FROM {table}")
    yield
    connection.execute(f"DELETE FROM {table}")
    connection.execute(f"INSERT INTO {table} SELECT * FROM kept")
    connection.execute("DROP TABLE kept")


def edits(column, any_type):
    name = column.name
    yield {
        int: f"{name} = COALESCE({name}, 0) + 50",
        float: f"{name} = COALESCE({name}, 0) + 1e-6",
        bool: f"{name} = NOT {name}",
        str: f"{name} = '?' || COALESCE({name}, '')",
    }[column.type.python_type]
    if any_type and column.name != "id":
        yield f"{name} = x'00'"


def damages(connection, any_type):
    """Each table, a statement that damages one of its rows, and that row."""
    for table in schema.metadata.sorted_tables:
        key = table.primary_key.columns.keys()
        cells, order = ", ".join(table.c.keys()), ", ".join(key)
        found = connection.execute(f"SELECT {cells} FROM {table} ORDER BY {order}").fetchall()
        rows = [dict(zip(table.c.keys(), row, strict=True)) for row in found]
        changes = [
            (f"UPDATE {table} SET {edit}", rows[i * 7 % len(rows)])
            for i, column in enumerate(table.c)
            for edit in edits(column, any_type)
        ]
        if table is not schema.depths:  # an index, which a search can do without
            changes += [(f"DELETE FROM {table}", row) for row in (rows[0], rows[-1])]
        for change, row in changes:
            where = " AND ".join(f"{name} = {row[name]!r}" for name in key)
            yield table.name, f"{change} WHERE {where}", row


def test_any_edit_or_deletion_gets_a_verdict_that_names_its_place(store, url, run):
    small_history(store, run)
    sound = {v.number: store.load(v).machine for v in store.versions("m")}
    on_sqlite, reads = "://" not in url, itertools.cycle(READS[i::3] for i in range(3))
    with connect(url) as connection:
        # One checker judges both backends' rows, so PostgreSQL gets a sample of the edits.
        edited = list(damages(connection, any_type=on_sqlite))[:: 1 if on_sqlite else 3]
        for table, statement, row in edited:
            with restored(connection, table):
                connection.execute(statement)
                problems = store.verify("m") or store.verify()
                assert problems, statement
                bad = {number for problem in problems for number in problem.versions}
                assert bad <= sound.keys(), statement
                if table == "pfsa_versions":
                    assert bad == {row["number"]}, statement
                if table in BORN and row["run_id"] == 1:
                    lives = range(row[BORN[table]] + 1, len(run) + 1)
                    assert min(bad) == lives[0], statement
                    assert bad <= set(lives), statement
                for number in sound.keys() - bad if table != "pfsa_models" else ():
                    assert store.load(f"m:{number}").machine == sound[number], statement
                for read in next(reads) if on_sqlite else ():
                    with contextlib.suppress(ps.errors.StoreError):
                        read(store)
    assert store.verify() == []


def test_a_changed_count_spoils_just_the_versions_that_hold_it(store, url, run):
    store.save("m", run)
    key = "source, code, first_step, last_step"
    with connect(url) as connection:
        for row in sql(url, f"SELECT {key} FROM pfsa_transitions WHERE count > 0")[::3]:
            state, _, first, last = row
            with restored(connection, "pfsa_transitions"):
                connection.execute(
                    f"UPDATE pfsa_transitions SET count = count + 1 WHERE ({key}) = {row}"
                )
                (problem,) = store.verify()
                assert problem.versions == tuple(range(first + 1, last + 2))
                if "share" in problem.message:
                    assert f"state {state} " in problem.message
                    with pytest.raises(DamagedError, match=f"m:{last + 1} .* state {state} "):
                        store.load(f"m:{last + 1}")


def test_a_reading_call_names_the_damage_that_stopped_it(store, url, run, coin):
    store.save("a", coin)
    store.save("m", run)
    sql(url, "UPDATE pfsa_runs SET author = 'other' WHERE id = 1")
    sql(url, "UPDATE pfsa_versions SET facts = '{' WHERE number = 3")
    with pytest.raises(DamagedError, match="m:3: "):
        store.log("m")
    sql(url, "UPDATE pfsa_events SET time = 'noon'")
    with pytest.raises(DamagedError, match=r"in event 1, pfsa_events\.time"):
        store.history("m")


def test_damage_is_named_when_a_listed_version_reads_its_earlier_data(store, url, run, data):
    store.save("m", run)
    head = store.update("m", data[:500])
    sql(url, "UPDATE pfsa_runs SET details = '{' WHERE base_number IS NULL")
    pieces._recent.clear()
    with pytest.raises(DamagedError, match=head.ref):
        head.provenance.data  # noqa: B018


def test_an_error_in_a_sound_store_is_not_called_damage(store, coin):
    store.save("m", coin)
    with pytest.raises(KeyError), store._reading():
        raise KeyError


def test_rows_that_no_run_owns_are_found(store, url, run):
    small_history(store, run)
    sql(url, "INSERT INTO pfsa_layers VALUES (1, 99, 'x', '{}')")
    assert "belongs to no bank" in store.verify("m")[0].message
    sql(
        url,
        "INSERT INTO pfsa_versions VALUES (1, 99, 1, 99, 1, 'merge', '', '{}', 1, 0, 0, '', '')",
    )
    assert "99 belongs to no run" in store.verify("m")[0].message


def test_text_that_is_not_utf_8_gets_a_verdict(tmp_path, run):
    url = str(tmp_path / "models.db")
    with ps.open(url) as store:
        store.save("m", run)
        sql(url, "UPDATE pfsa_versions SET reason = CAST(x'ff' AS TEXT) WHERE number = 2")
        assert store.verify()[0].name == "m"
        assert store.load("m").machine == run.machine
