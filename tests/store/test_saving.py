import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.store.runs import records
from pfsastore.store.values import UnknownRefError
from tests import sources
from tests.store.histories import random_history
from tests.store.plain_sql import everything, sql
from tests.store.sizes import bytes_of, deep_run, long_run


@pytest.mark.parametrize("seed", range(2))
def test_every_version_loads_as_it_was_through_branches_and_rollbacks(store, url, seed):
    expected = random_history(store, seed + 2 * ("://" in url))
    assert [v.number for v in store.versions("m")] == list(expected)
    edges = sql(
        url, "SELECT version, source, symbol, target, count, probability FROM version_transitions"
    )
    states = sql(url, "SELECT version, state, label FROM version_states")
    classes = sql(url, "SELECT version, coarse_state, fine_state FROM version_classes")
    for version in store.versions("m"):
        model, step, parent = expected[version.number]
        loaded, machine = store.load(version), model.machine
        assert loaded == model
        assert loaded.machine.identical(machine)
        assert (loaded.provenance, loaded.digest) == (model.provenance, version.digest)
        assert (version.parent, version.op, version.reason) == (parent, step.op, step.reason)
        assert store.classes(version) == step.classes
        assert store.load_run(version).steps[version.step] == step

        def shown(rows, number=version.number):
            return sorted(row[1:] for row in rows if row[0] == number)

        graph = machine.to_networkx().edges(keys=True, data=True)
        assert shown(edges) == sorted(
            (a, str(s), b, e["count"], e["probability"]) for a, b, s, e in graph
        )
        assert shown(states) == list(zip(machine.state_ids, machine.stored_labels, strict=True))
        assert shown(classes) == sorted((c, f) for c, fine in step.classes.items() for f in fine)
    assert store.verify() == []
    assert set(store.lineage("m").edges) == {(p, n) for n, (_, _, p) in expected.items() if p}


def test_symbols_keep_their_types_and_unused_transitions_their_targets(store):
    symbols = [False, True, 2, "2", 10**30, "", "a'\"%\\\n\t<b>😀", ps.END]
    morph = [[0.5, 0, 5e-324, 0, 0, 0, 0, 0.5]]
    machine = ps.Machine(
        symbols, [[0, 0, 0, -1, 0, 0, 0, 0]], morph, labels=["\\N"], state_ids=[2**31 - 1]
    )
    store.save("m", machine)
    assert store.load("m").machine.identical(machine)
    assert store.verify() == []


def test_a_model_keeps_its_symbolizer_and_calibration(store):
    signal = sources.logistic_signal(3_000)
    run = ps.learn(signal, symbolizer=ps.Quantile(3), seed=2**100)
    store.save("m", run)
    assert store.load("m") == run.model
    assert store.load("m").provenance == run.provenance
    assert store.load("m").log_loss(signal) == run.model.log_loss(signal)


def test_refs(store, run, coin):
    n = store.save("m", run).number
    branch = store.save("m", ps.reduce(store.load("m:4"), max_states=1))
    store.save("m", coin)
    store.alias(branch, "prod")
    steps = branch.number - n
    for ref, number in {
        "m": branch.number + 1,
        " m:3 ": 3,
        "m:3~": 2,
        "m~0": branch.number + 1,
        "m@prod": branch.number,
        f"m@prod~{steps}": 4,
        f"m@prod~{steps + 3}": 1,
        "m^1": branch.number,
        "m^2": n,
        "m^^~1": n - 1,
    }.items():
        assert store.version(ref).number == number
    for ref in ["n", "m:0", "m:99", "m@x", "m~1", "m^3", "m:", ":1", "", "m:1:2", "m:" + "9" * 30]:
        with pytest.raises(UnknownRefError):
            store.load(ref)
    line = [1, 2, 3, 4, *range(n + 1, branch.number + 1)]
    assert [v.number for v in store.log(branch)] == line
    assert [v.number for v in store.log(branch, limit=2, offset=1, newest_first=True)] == line[
        ::-1
    ][1:3]
    assert store.log_length(branch) == len(line)
    assert [v.number for v in store.children("m:4")] == [5, n + 1]
    assert [(r.first, r.base) for r in store.runs("m")] == [
        (1, None),
        (n + 1, 4),
        (branch.number + 1, None),
    ]
    assert json.loads(json.dumps(store.runs("m")[0].to_dict()))["result"]["ref"] == f"m:{n}"


def test_a_run_continues_only_the_version_that_it_began_from(store, run, coin):
    head = store.save("m", run)
    model = store.load("m")
    assert store.save("m", model, tags={"a": "b"}).ref == head.ref
    assert store.version("m").tags == {"a": "b"}
    smaller = ps.reduce(model, max_states=1)
    elsewhere = store.save("other", smaller)
    assert store.log(elsewhere)[0].op == "init"
    assert elsewhere.provenance.details["origin"] == {"ref": head.ref, "digest": head.digest}
    with ps.open(":memory:") as second:
        second.save("m", run)
        assert second.log(second.save("m", smaller))[0].number == head.number + 1
    for changed in replace(model, machine=coin), replace(model, calibration={"x": 1}):
        assert store.save("m", changed).parent is None
        assert store.load("m") == changed
    assert store.verify() == []


def test_a_key_makes_a_save_safe_to_repeat(store, url, run, data, coin):
    first = store.save("m", run, key="task")
    assert store.save("m", ps.update(store.load("m"), data), key="more").parent == first.number
    before = everything(url)
    assert store.save("m", run, key="task").digest == first.digest
    store.save("m", ps.update(store.load("m"), data), key="more")
    with pytest.raises(ps.PfsaError, match="different run"):
        store.save("m", coin, key="task")
    assert everything(url) == before
    assert store.save("m", run).number == 2 * first.number + 1


def test_a_save_is_all_or_nothing(store, url, run, monkeypatch):
    store.save("m", run)
    before, write = everything(url), records.write

    def interrupted(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(records, "write", interrupted)
    for name in "m", "new":
        with pytest.raises(KeyboardInterrupt):
            store.save(name, run)
    monkeypatch.undo()
    assert everything(url) == before
    assert store.save("m", run).number == 2 * len(run)


def test_bad_input_creates_nothing(tmp_path, coin):
    store = ps.open(tmp_path / "models.db")
    for name, thing, options in [
        *[
            (name, coin, {})
            for name in ("", " a", "a:b", "a@b", "a\nb", "a\0", "\ud800", "a" * 201, 7)
        ],
        ("m", "HTH", {}),
        ("m", coin, {"tags": ["a"]}),
        ("m", coin, {"tags": {"a": [1]}}),
        ("m", coin, {"tags": {"a": "x" * 501}}),
        ("m", coin, {"note": "\0"}),
        ("m", ps.Model(coin, calibration={"x": float("nan")}), {}),
        ("m", ps.Machine("\0a", [[0, 0]], [[0.5, 0.5]]), {}),
    ]:
        with pytest.raises(ps.PfsaError):
            store.save(name, thing, **options)
    assert not list(tmp_path.iterdir())


def test_diff_follows_the_steps_through_the_common_ancestor(store, run, coin):
    head = store.save("m", run)
    smaller = ps.reduce(store.load("m:3"), max_states=1)
    branch = store.save("m", smaller)
    path = [(step, False) for step in run.steps[:2:-1]] + [
        (step, True) for step in smaller.steps[1:]
    ]
    assert store.diff(head, branch) == ps.diff(store.load(head), store.load(branch), path)
    assert store.diff(head, branch).related
    assert not store.diff(head, store.save("m", run)).related


def test_a_whole_history_is_at_most_five_times_its_last_machine(tmp_path):
    run = long_run()
    assert bytes_of(tmp_path / "all.db", run) <= 5 * bytes_of(tmp_path / "last.db", run.machine)
    for k in 0, len(run) // 2, len(run) - 1:
        # No replay: the version still loads with every row of the other steps gone.
        path = tmp_path / f"{k}.db"
        path.write_bytes((tmp_path / "all.db").read_bytes())
        for table in "states", "transitions":
            sql(
                str(path),
                f"DELETE FROM pfsa_{table} WHERE {k} NOT BETWEEN first_step AND last_step",
            )
        sql(str(path), "DELETE FROM pfsa_classes")
        sql(str(path), f"DELETE FROM pfsa_versions WHERE step <> {k}")
        with ps.open(path) as store:
            assert store.load(f"pump:{k + 1}").machine.identical(run[k])


@pytest.mark.parametrize(("n_symbols", "depth"), [(2, 10), (4, 5)])
def test_the_history_of_a_tree_is_small(tmp_path, n_symbols, depth):
    run = deep_run(n_symbols, depth, method="tree")
    assert run.machine.n_states == 1024
    assert bytes_of(tmp_path / "all.db", run) <= 5 * bytes_of(tmp_path / "last.db", run.machine)


def test_reading_imports_nothing_heavy(tmp_path):
    with ps.open(tmp_path / "models.db") as store:
        store.save("m", ps.learn(np.sin(np.arange(999.0)), symbolizer=ps.Quantile(3)))
    script = """if True:
        import sys, pfsastore as ps
        store = ps.open("models.db")
        store.search("states > 0"), store.log("m"), store.history("m")
        assert "numpy" not in sys.modules
        store.load("m")
        heavy = {"numba", "scipy", "sklearn", "matplotlib", "alembic", "networkx"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
