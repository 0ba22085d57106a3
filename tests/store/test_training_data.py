"""Which data a version holds, and that no writer's is lost."""

import gzip
import json
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.store.runs import pieces
from pfsastore.store.values import ConflictError
from tests.store.every_kind import KINDS, even_runs, tickets
from tests.store.plain_sql import everything, sql


def batch(seed, n=300):
    return "".join(np.random.default_rng(seed).choice(list("abc"), n))


def chain(data):
    return ps.learn(data, "fixed", depth=1)


@pytest.fixture
def files(tmp_path):
    """Five tables with the same columns."""
    paths = [tmp_path / f"day{k}.csv" for k in range(5)]
    for k, path in enumerate(paths):
        path.write_text("noise,step\n" + "".join(f"0.5,{s}{s}\n" for s in batch(k)))
    return paths


def refs(versions):
    return [version.name for version in versions]


def test_the_data_is_followed_through_updates_reductions_and_names(store, files):
    a, b, c, held_out, other = files

    def read(*paths):
        return ps.read(paths, column="step")

    learnt = store.save("m", chain(read(a, b)))
    store.update("m", read(c))
    store.save("m", ps.reduce(store.load("m"), max_states=1, data=read(held_out)))
    store.save("copy", store.load("m"))
    store.save("early", ps.reduce(store.load(learnt), max_states=2))
    store.save("like", ps.learn(read(other), like=store.load("m")))
    pieces._recent.clear()
    for made in (
        v.provenance for v in (store.load("m"), store.version("copy"), store.log("m")[-1])
    ):
        assert [piece.source for piece in made.data] == [a.name, b.name, c.name]
        assert [piece.source for piece in made.measured] == [held_out.name]
        assert ps.read(a, **made.data[0].read_options).values.tolist() == read(a).values.tolist()
    for path, holders in [
        (a, ["copy", "early", "m"]),
        (b, ["copy", "early", "m"]),
        (c, ["copy", "m"]),
        (held_out, []),
        (other, ["like"]),
    ]:
        moved = path.rename(path.with_name("renamed.csv"))
        assert refs(store.trained_on(moved)) == refs(store.trained_on(str(moved))) == holders
        assert store.check_data("m", moved) == ("m" in holders)
        moved.rename(path)
        assert refs(store.trained_on(read(path).values.tolist())) == holders
        assert refs(store.search(f"source = '{path.name}'")) == holders
        assert store.count(f"not source like '{path.stem}%'") == 4 - len(holders)
    digest = store.load("m").provenance.data[2].digest
    assert refs(store.search(f"data_digest = '{digest}' and depth < 9")) == ["copy", "m"]
    assert store.check_data("m", read(a, b, c))
    assert store.check_data("m", [read(path).values.tolist() for path in (a, b, c)])
    assert not store.check_data("m", read(a, held_out))
    assert refs(store.trained_on([c, other])) == ["copy", "like", "m"]
    for wrong in "day9.csv", a.with_name("day9.csv"):
        with pytest.raises(ps.PfsaError, match="no file"):
            store.trained_on(wrong)


def test_an_alias_can_hold_data_that_the_head_does_not(store):
    first = store.save("m", chain(batch(0)))
    store.alias(store.update("m", batch(1)), "prod")
    store.rollback(first)
    assert store.trained_on(batch(1)) == []
    assert store.trained_on(batch(1), aliases=True) == [store.version("m@prod")]


def test_a_file_is_not_cleared_because_it_cannot_be_read(store, files):
    store.save("m", chain(ps.read(files[0], column="step").values.tolist()))
    with pytest.raises(ps.PfsaError, match="column"):
        store.trained_on(files[0])


def test_columns_are_found_in_any_order_and_without_their_options(store, tmp_path):
    paths, values = (
        (tmp_path / "a.csv", tmp_path / "b.csv"),
        np.random.default_rng(0).random((2, 99, 2)),
    )
    for path, header, table in zip(paths, ("x,y", "y,x"), values, strict=True):
        np.savetxt(path, table, delimiter=",", header=header, comments="")
    both = ps.learn(
        ps.read(paths, "*"), "fixed", symbolizer=ps.GmmWindows(2, length=1, normalize=False)
    )
    store.save("both", both)
    store.save("one", ps.learn(values[1][:, 1], "fixed", bank=False))
    assert refs(store.trained_on(paths[1])) == ["both", "one"]
    assert store.reproduce("both", *paths).ok


def test_files_that_format_1_knew_by_one_digest(store, files):
    store.save("m", as_format_1(chain(ps.read(files[:2], column="step"))))
    store.update("m", ps.read(files[2], column="step"))
    assert refs(store.trained_on(files[1])) == ["m"]
    assert store.trained_on(files[3]) == []
    assert store.reproduce("m", ps.read(files[:3], column="step")).ok


def test_a_save_does_not_drop_what_the_head_gained(store, url):
    first = store.save("m", chain(batch(0)))
    stale, stale_run = store.load("m"), store.load_run("m")
    store.save("m", ps.reduce(store.load("m"), max_states=2))
    store.save("m", ps.update(stale, batch(1)))  # the head had gained no data
    before = everything(url)
    for run in (
        ps.update(stale, batch(1)),
        ps.update(stale_run, batch(1)),
        ps.reduce(stale, max_states=1),
        ps.reduce(ps.update(stale, batch(2)), max_states=1),
    ):
        with pytest.raises(ConflictError, match="branch=True"):
            store.save("m", run)
    assert everything(url) == before
    assert store.save("m", ps.update(stale, batch(2)), branch=True).parent == first.number
    assert store.save("m", ps.update(store.load(first.ref), batch(3))).parent == first.number


def test_a_key_claims_success_only_while_the_head_holds_its_data(store):
    first = store.save("m", chain(batch(0)))
    added = store.update("m", batch(1), key="day 1")
    store.save("m", ps.reduce(store.load("m"), max_states=1))
    assert store.update("m", batch(1), key="day 1").ref == added.ref
    with pytest.raises(ps.PfsaError, match="different run"):
        store.update("m", batch(2), key="day 1")
    store.rollback(first)
    with pytest.raises(ConflictError, match="no longer holds"):
        store.update("m", batch(1), key="day 1")
    with pytest.raises(ConflictError, match="no longer holds"):
        store.save("m", ps.update(store.load("m"), batch(1)), key="day 1")


def write(url, writer):
    with ps.open(url) as store:
        return [store.update("m", batch((writer, k))).facts["added"] for k in range(4)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_that_update_one_name_keep_every_piece(store, url):
    store.save("m", chain(batch(0)))
    before = store.load("m").machine.counts.sum()
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        added = list(pool.map(write, [url] * 3, range(1, 4)))
    assert store.load("m").machine.counts.sum() == before + np.sum(added) >= before + 12 * 299
    assert all(store.check_data("m", batch((w, k))) for w in range(1, 4) for k in range(4))
    assert store.verify() == []


def test_an_update_is_counted_again_if_another_came_between(store, monkeypatch):
    store.save("m", chain(batch(0)))
    editing = store._editing

    def overtaken(*arguments):
        monkeypatch.undo()
        store.update("m", batch(1))
        return editing(*arguments)

    monkeypatch.setattr(store, "_editing", overtaken)
    store.update("m", iter(batch(2)))
    assert store.check_data("m", [list(batch(k)) for k in range(3)])


def test_a_listed_version_can_leave_its_store(store):
    store.save("m", chain(batch(0)))
    version = store.update("m", batch(1))
    assert len(version.provenance.data) == 2
    assert json.loads(json.dumps(version.to_dict()))["provenance"]["details"]["earlier_pieces"] == 1
    with pytest.raises(ps.PfsaError, match="left its store"):
        pickle.loads(pickle.dumps(version)).provenance.data  # noqa: B018


def test_format_1_runs_are_read_into_the_same_list(tmp_path):
    (tmp_path / "old.db").write_bytes(
        gzip.decompress((KINDS / "0001.store.sqlite.gz").read_bytes())
    )
    with ps.open(tmp_path / "old.db") as store:
        store.upgrade()
        store.update("traces", tickets(3))
        held = store.load("traces").provenance.data
        assert [piece.length for piece in held] == [sum(map(len, tickets(k))) for k in (0, 2, 3)]
        for piece, k in zip(held, (0, 2, 3), strict=True):
            assert refs(store.trained_on(tickets(k))) == ["traces"]
            assert refs(store.search(f"data_digest = '{piece.digest}'")) == ["traces"]
        assert refs(store.trained_on(even_runs(0))) == ["auto", "causal", "dmarkov", "fixed"]
        assert store.reproduce("fixed", even_runs(0)).ok
        assert len(store.reproduce("traces", tickets(0)).missing) == 2


def as_format_1(run, **fields):
    """The run with no list of its data or calls."""
    run = ps.Run.of(run)
    details = {"origin": run.base._asdict()} if run.base else {}
    run.model = replace(run.model, provenance=replace(run.provenance, details=details, **fields))
    return run


@pytest.fixture
def format_1():
    pieces._recent.clear()
    with ps.open(":memory:") as store:
        store.save("m", as_format_1(chain(batch(0))))
        yield store


def test_a_copy_of_format_1_adds_nothing_to_its_origin(format_1):
    store = format_1
    store.save("split", as_format_1(ps.split(store.load("m"), "a", batch(0))))
    store.save("m", as_format_1(ps.update(store.load("m"), batch(1))))
    store.save("bare", as_format_1(ps.update(store.load("m"), batch(1))).model)
    for name, origin in ("copy", "m"), ("second", "copy"), ("split copy", "split"):
        store.save(name, as_format_1(store.load(origin)))
        assert store.load(name).provenance.data == store.load(origin).provenance.data
    assert [len(store.version(name).provenance.data) for name in ("second", "bare")] == [2, 3]
    assert all(store.reproduce(name, batch(0), batch(1)) for name in store.names())


def test_data_of_format_1_is_found_once_its_origin_has_been_copied(format_1):
    format_1.save("fork", as_format_1(ps.update(format_1.load("m"), batch(1))))
    pieces._recent.clear()
    with ps.open(":memory:") as other:
        format_1.copy("fork", other)
        assert not other.check_data("fork", batch(0))
        format_1.copy("m", other)
        assert other.check_data("fork", batch(0))


def test_data_that_format_1_only_measured_against_is_not_taken_for_counted(format_1):
    store, more = format_1, batch(1, 900)
    store.save("m", as_format_1(ps.learn(batch(0), "fixed", depth=2)))
    run = ps.merge(store.load("m"), "ab", "cb", data=more)
    digest = run.provenance.measured[0].digest
    store.save("m", as_format_1(run, data_digest=digest, data_length=900))
    assert "recount" in [step.op for step in ps.split(store.load("m"), "cc", more).steps]
    store.save("m", ps.reduce(store.load("m"), max_states=1))
    assert store.search(f"data_digest = '{digest}'") == []


def test_the_version_before_an_update_lacks_its_data_though_they_were_saved_together(store):
    run = ps.update(chain(batch(0)), batch(1))
    bad = store.save("m", run, key="day 1").provenance.data[1].digest
    assert [len(version.provenance.data) for version in store.log("m")] == [1, 2]
    store.rollback("m:1")
    with pytest.raises(ConflictError, match="no longer holds"):
        store.save("m", run, key="day 1")
    assert store.trained_on(batch(1)) == []
    store.update("m", batch(2))
    assert [store.check_data("m", batch(k)) for k in range(3)] == [True, False, True]
    assert store.search(f"data_digest = '{bad}'") == []
    assert store.reproduce("m", *map(batch, range(3))).ok


def test_files_of_one_name_are_told_apart(store, files):
    other = files[0].parent / "other" / files[0].name
    other.parent.mkdir()
    files[1].rename(other)
    store.save("m", chain(ps.read(files[0], column="step")))
    assert not store.check_data("m", [files[0], other])
    store.update("m", ps.read(other, column="step"))
    assert store.check_data("m", [files[0], other])


def test_a_file_with_no_options_on_record_is_found_by_those_of_another(store, files):
    store.save("m", as_format_1(chain(ps.read(files[0], column="step"))))
    store.update("m", ps.read(files[1], column="step"))
    assert store.reproduce("m", *files[:2]).ok


def test_a_model_that_is_saved_without_its_run_keeps_its_distance(store, tmp_path):
    run = ps.learn(batch(0), "dmarkov", max_depth=2, min_gain=0)
    ps.export(run.model, tmp_path / "m.json")
    for model in run.model, ps.import_file(tmp_path / "m.json"):
        saved = store.save("m", model)
        assert (saved.distance, saved.against) == (run.steps[-1].distance, "data")
    assert store.save("copy", store.load("m")).distance == saved.distance > 0
    assert store.save("m", run.model_at(1)).distance is None
    assert store.verify() == []


@pytest.mark.parametrize("way", ["update", "load and save", "in memory"])
def test_the_nth_update_stores_no_more_than_the_third(store, url, way):
    store.save("m", model := chain(batch(0)).model)
    for k in range(1, 13):
        if way == "update":
            store.update("m", batch(k))
        else:
            model = ps.update(model if way == "in memory" else store.load("m"), batch(k)).model
            store.save("m", model if way == "in memory" else ps.update(store.load("m"), batch(k)))
    details = [json.loads(row[0]) for row in sql(url, "SELECT details FROM pfsa_runs")]
    assert {(len(made["pieces"]), len(made["calls"])) for made in details} == {(1, 1)}
    pieces._recent.clear()
    assert len({piece.digest for piece in store.load("m").provenance.data}) == 13
    assert store.count(f"data_digest = '{details[0]['pieces'][0]['digest']}'") == 1
    assert store.reproduce("m", *map(batch, range(13))).ok
