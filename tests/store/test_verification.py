import json
import random
import re

import pytest

import pfsastore as ps
from pfsastore.lineage.ledger import Ledger
from pfsastore.store.db import schema
from tests.store.histories import populate, small_history
from tests.store.plain_sql import sql


def test_the_first_bad_version_is_named(store, url, run):
    small_history(store, run)
    sql(
        url,
        "UPDATE pfsa_transitions SET count = count + 1 WHERE first_step IN (3, 5) AND run_id = 1",
    )
    assert [(p.name, p.number) for p in store.verify()] == [("m", 4)]
    assert {4, 6} <= set(store.verify()[0].versions)
    sql(url, "INSERT INTO pfsa_classes VALUES (1, 1, 999, 0)")
    assert str(store.verify("m")[0]).startswith("m:2: ")


def test_a_rewritten_history_is_found_only_with_a_digest_kept_elsewhere(store, url, run, coin):
    version = store.save("m", run)
    kept = store.checkpoint()
    store.save("m", coin)
    assert store.verify(expect=kept) == store.verify("m", version.digest) == []
    for table in reversed(schema.metadata.sorted_tables):
        sql(url, f"DELETE FROM {table}")
    assert len(store.verify("m", kept)) == 1
    store.save("m", run)
    assert store.verify() == []
    assert len(store.verify(expect=[version.digest, *kept.values()])) == 2


def forged(run, steps=None, **columns):
    """A run that is wrong, but whose digests will be right."""
    rows = run.ledger.transitions
    rows = rows._replace(
        **{name: change(getattr(rows, name).copy(), rows) for name, change in columns.items()}
    )
    changed = [step._replace(**(steps or {}).get(k, {})) for k, step in enumerate(run.steps)]
    return ps.Run(run.model, changed, Ledger(run.ledger.alphabet, run.ledger.states, rows))


def test_verify_and_import_find_the_same_wrong_mathematics(run, tmp_path):
    ((coarse, fine),) = run.steps[2].classes.items()
    node = run.ledger.states.nodes[0]
    for says, wrong in {
        "sum to one": forged(run, probabilities=lambda p, t: p * (1 - 0.1 * (t.first == 2))),
        "do not add up": forged(run, counts=lambda c, t: c * (1 + (t.first == 2))),
        "agree with": forged(run, nodes=lambda n, t: n + (node - n) * (t.first == 2)),
        "no state": forged(run, nodes=lambda n, t: n + 99 * (t.first == 2)),
        "partition": forged(run, {2: {"classes": {coarse: fine[1:]}}}),
        "number of states": forged(run, {2: {"n_states": 1}}),
        "entropy rate": forged(run, {2: {"entropy_rate": 0.1}}),
    }.items():
        with ps.open(":memory:") as store:
            store.save("m", wrong)
            (problem,) = store.verify()
            assert problem.number == 3
            assert says in problem.message
        ps.export(wrong, tmp_path / "run.json", overwrite=True)
        with pytest.raises(ps.PfsaError, match=f"at step 2, {re.escape(problem.message)}"):
            ps.import_file(tmp_path / "run.json")


def test_copy_keeps_everything_and_can_be_repeated(store, tmp_path, coin):
    with ps.open(":memory:") as source, ps.open(tmp_path / "back.db") as back:
        populate(source)
        assert source.verify() == []
        for name in reversed(source.checkpoint()):
            assert source.copy(name, store).events == len(source.history(name))
            again = source.copy(name, store)
            assert (again.versions, again.events) == (0, 0)
            store.copy(name, tmp_path / "back.db")
            assert back.dump(name) == source.dump(name)
        assert back.search("version > 0", archived=True) == source.search(
            "version > 0", archived=True
        )
        source.save("pump", coin, tags={"a": "b"})
        source.unalias("pump", "prod")
        assert source.copy("pump", store).versions == 1
        assert back.copy("pump", store).events == store.copy("pump", store).events == 0
        assert store.dump("pump") == source.dump("pump")
        back.tag("pump", {"a": "c"})
        with pytest.raises(ps.PfsaError, match="different history"):
            back.copy("pump", store)
        source.purge("pump", confirm="pump", force=True)
        source.save("pump", coin)
        with pytest.raises(ps.PfsaError, match="purged at the source"):
            source.copy("pump", store)
        assert source.copy("pump", store, confirm_purge=True).head == source.version("pump")
        assert store.verify(expect=source.checkpoint()) == []


def places(value, path=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else []
    )
    for key, item in items:
        if key != "columns":
            yield (*path, key)
            yield from places(item, (*path, key))


def test_a_damaged_dump_is_refused_and_creates_nothing(tmp_path, run):
    with ps.open(":memory:") as source:
        small_history(source, run)
        text = json.dumps(source.dump("m"))
    rng, target = random.Random(0), ps.open(tmp_path / "models.db")
    odd = [None, -1, 10**30, 2**31 - 1, 0.123, float("nan"), "", "\0", "x", [], [[]], {}, {"a": 1}]
    for path in rng.choices(list(places(json.loads(text))), k=300):
        dump = holder = json.loads(text)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = rng.choice([value for value in odd if value != holder[path[-1]]])
        with pytest.raises(ps.PfsaError):
            target.absorb(dump)
    for dump in None, [], "text", {}:
        with pytest.raises(ps.PfsaError):
            target.absorb(dump)
    assert not list(tmp_path.iterdir())
    whole = json.loads(text, parse_float=lambda x: int(float(x)) if x.endswith(".0") else float(x))
    assert target.absorb(whole).head.name == "m"
