from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.store.registry import editor
from pfsastore.store.values import UnknownRefError
from tests import sources
from tests.store.plain_sql import everything


def test_history_and_refs_as_of_a_past_time(store, run):
    store.save("m", run, tags={"site": "north"}, note="first")
    store.alias("m:5", "prod")
    store.alias("m:2", "early")
    rolled = store.rollback("m:3")
    assert (rolled.head.number, rolled.previous, rolled.aliases_left) == (3, len(run), {"prod": 5})
    store.alias("m", "prod")
    store.unalias("m", "early")
    store.note("m", "good")
    events = store.history("m")
    actions = ["save", "tag", "note", "alias", "alias", "rollback", "alias", "unalias", "note"]
    assert [(e.action, e.author) for e in events] == [(action, "tester") for action in actions]
    assert events[6].summary == "moved @prod from version 5 to 3"
    assert store.history(limit=2, newest_first=True) == events[:-3:-1]

    assert store.load("m@prod", at=events[5].time).ref == "m:5"
    assert store.load("m@prod", at=events[6].time).ref == "m:3"
    elsewhere = events[4].time.astimezone(timezone(timedelta(hours=-7))).isoformat()
    assert store.version("m~1", at=elsewhere).number == len(run) - 1
    assert store.version("m@early", at=elsewhere).number == 2
    for ref, when in ("m@early", events[-1].time), ("m:1", "2001-01-01T00:00Z"):
        with pytest.raises(UnknownRefError):
            store.load(ref, at=when)
    for when in datetime(2030, 1, 1), "2030-01-01", "2030-01-01T10:00":
        with pytest.raises(ps.PfsaError, match="no time zone"):
            store.load("m", at=when)
    assert store.verify() == []


def test_a_slow_clock_does_not_reorder_events(store, coin, monkeypatch):
    class Slow(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2001, 1, 1, tzinfo=UTC)

    first = store.save("m", coin)
    monkeypatch.setattr(editor, "datetime", Slow)
    assert store.save("m", coin).created == first.created


def test_tags_and_notes_change_and_go(store, coin):
    store.save("m", coin, tags={"a": 1, "b": True, "c": np.float32(0.5), "d": np.True_}, note="x")
    assert store.version("m").tags == {"a": "1", "b": "true", "c": "0.5", "d": "true"}
    assert store.tag("m", {"a": "two", "b": None, "d": None, "e": ""}).tags == {
        "a": "two",
        "c": "0.5",
        "e": "",
    }
    assert store.note("m", None).note is None
    assert store.verify() == []


@pytest.mark.parametrize(
    "text", ["o'; DROP TABLE x; --", '100%_"\\ %(a)s ?', "<b>[red]*ポンプ😀مضخة"]
)
def test_any_text_stays_text(store, text):
    machine = ps.Machine([text, "b"], [[0, 0]], [[0.5, 0.5]], labels=[text])
    store.save("decoy", machine, tags={text: "other"})
    store.save(text, machine, tags={text: text}, note=text, key=text)
    version = store.alias(text, text)
    assert (version.name, version.tags, version.note) == (text, {text: text}, text)
    assert store.load(f"{text}@{text}").machine.identical(machine)
    value, key = text.replace("'", "''"), text.replace('"', '""')
    for field in "name", "alias", f'tags."{key}"':
        assert store.search(f"{field} = '{value}'") == [version]
        pattern = "".join(f"|{c}" if c in "%_" else c for c in value)
        assert store.search(f"{field} like '{pattern}' escape '|'") == [version]
    assert store.verify() == []


def test_an_archived_model_is_hidden_and_frozen(store, coin):
    store.save("m", coin)
    assert store.archive("m").archived
    assert (store.search(), store.names(), store.names(archived=True)) == ([], [], ["m"])
    assert [v.ref for v in store.search(archived=True)] == [store.load("m").ref]
    for change in lambda: store.save("m", coin), lambda: store.alias("m", "prod"):
        with pytest.raises(ps.PfsaError, match="archived"):
            change()
    store.restore("m")
    assert store.save("m", coin).number == 2


def test_purge_is_confirmed_logged_and_harms_no_other_model(store, url, run, coin):
    store.save("m", run, tags={"a": "b"}, note="x")
    store.save("child", ps.reduce(store.load("m"), max_states=1))
    store.alias("m", "prod")
    store.unalias("m", "prod")
    before, child = everything(url), store.dump("child")
    for name, options in [
        ("m", {}),
        ("m", {"confirm": True}),
        ("m", {"confirm": "m"}),
        ("m:1", {"confirm": "m:1", "force": True}),
    ]:
        with pytest.raises(ps.PfsaError):
            store.purge(name, **options)
    assert everything(url) == before
    assert store.purge("m", confirm="m", force=True) == store.history("m")[-1]
    assert store.history("m")[-1].detail == {"versions": len(run)}
    assert store.dump("child") == child
    assert len(everything(url)["pfsa_runs"]) == 1
    with pytest.raises(UnknownRefError, match="purged"):
        store.load("m:1")
    assert store.verify() == []
    assert store.save("m", coin).number == len(run) + 1
    assert store.verify() == []


def test_data_is_checked_against_its_digest(store, run, data, coin):
    signal = sources.logistic_signal(2_000)
    store.save("symbols", run)
    store.save("signal", ps.learn(signal, symbolizer=ps.Quantile(3)))
    store.save("cases", ps.learn(["ab", "abb"] * 9, traces=True))
    assert store.check_data("symbols", data.tolist())
    assert store.check_data("signal", signal.tolist())
    assert store.check_data("cases", ["ab", "abb"] * 9)
    for name in "symbols", "signal", "cases":
        for other in data[1:], signal * 1.000001, "abc":
            assert not store.check_data(name, other)
    with pytest.raises(ps.PfsaError, match="no data"):
        store.check_data(store.save("coin", coin), "HT")


def test_nearest_and_explain_compare_only_like_with_like(store):
    coins = {f"p{p}": ps.Machine([0, 1], [[0, 0]], [[p / 10, 1 - p / 10]]) for p in (1, 4, 5, 9)}
    for name, machine in coins.items():
        store.save(name, machine)
    signal = np.random.default_rng(0).normal(size=500)
    for name, edge in ("low", -1.0), ("high", 0.5):
        store.save(name, ps.Model(coins["p5"], ps.Edges([edge]).fit(signal)))
    found = store.nearest("p5")
    assert [match.version.name for match in found][:1] == ["p4"]
    assert {m.version.name: m.score for m in found} == {
        n: ps.distance(coins["p5"], coins[n]) for n in ("p1", "p4", "p9")
    }
    assert store.nearest("low") == []
    best = store.explain([0] * 9 + [1], like="p1", limit=2)
    assert [match.version.name for match in best] == ["p9", "p5"]
    assert best[1].score == 1.0
    assert [match.version.name for match in store.explain(signal, like="low")] == ["low"]
    with pytest.raises(ps.PfsaError, match="cannot be compared"):
        store.explain(signal)
