import itertools
import random
import re

import pytest

import pfsastore as ps
from pfsastore.store.query import filters, search
from pfsastore.store.values import FilterError
from tests.store.plain_sql import connect

# Each comparison, with the same test in Python.
COMPARISONS = {
    "states < 3": lambda v: v.n_states < 3,
    "States >= 2.5": lambda v: v.n_states >= 2.5,
    "states < 99999999999999999999": lambda v: True,
    "symbols in (3, 4.0)": lambda v: v.n_symbols in (3, 4),
    "entropy_rate > 8e-1": lambda v: v.entropy_rate > 0.8,
    "distance < 0.05": lambda v: v.distance is not None and v.distance < 0.05,
    "distance is null": lambda v: v.distance is None,
    "version = 3": lambda v: v.number == 3,
    "version <> 2": lambda v: v.number != 2,
    "name like '_u%'": lambda v: v.name[1] == "u",
    "name like 'PUMP'": lambda v: False,
    "name NOT LIKE '%s'": lambda v: not v.name.endswith("s"),
    "name > 'Z'": lambda v: True,
    "method not in ('fixed', 'tree')": lambda v: v.method not in ("fixed", "tree"),
    "op == 'merge'": lambda v: v.op == "merge",
    "author = 'tester'": lambda v: True,
    "created > '2020-01-01T00:00+02:00'": lambda v: True,
    "alias = 'prod'": lambda v: "prod" in v.aliases,
    "alias is not null": lambda v: bool(v.aliases),
    "tags.site = 'north'": lambda v: v.tags.get("site") == "north",
    "tags.site != 'north'": lambda v: v.tags.get("site", "north") != "north",
    "tags.site not in ('north')": lambda v: v.tags.get("site", "north") != "north",
    "tags.auc > 9": lambda v: v.tags.get("auc") == "10",
    "tags.ok = True": lambda v: v.ref == "pump:2",
    "tags.ok in (false, 'no')": lambda v: v.name == "signal" and v.is_head,
    "(alias = 'prod' or tags.ok = true)": lambda v: "prod" in v.aliases or v.ref == "pump:2",
    "tags.auc is null": lambda v: "auc" not in v.tags,
}


def random_filter(rng, depth):
    if depth == 0:
        return rng.choice(list(COMPARISONS.items()))
    (a, f), (b, g), (c, h) = (random_filter(rng, depth - 1) for _ in range(3))
    return rng.choice(
        [
            (f"({a} or {b} and {c})", lambda v: f(v) or (g(v) and h(v))),
            (f"(not {a} AND {b})", lambda v: not f(v) and g(v)),
            (f"not({a} or not {b})", lambda v: not (f(v) or not g(v))),
        ]
    )


def test_filters_and_orderings_agree_with_python(store, populated):
    store.tag("pump:2", {"site": "south", "auc": 10, "ok": True})
    store.tag("signal", {"auc": "unknown", "ok": False})
    versions = [v for name in store.names() for v in store.versions(name)]
    rng = random.Random(0)
    for written, test in [
        *COMPARISONS.items(),
        *(random_filter(rng, 1 + i % 2) for i in range(40)),
    ]:
        found = list(filter(test, versions))
        assert store.search(written, all_versions=True) == found, written
        if not re.search("alias|version|op ", written):
            assert store.search(written) == [v for v in found if v.is_head], written
    heads = [v for v in versions if v.is_head]
    assert store.search() == store.search(" ") == store.search("states > 0") == heads
    assert store.search("version > 0") == store.search("op != 'x'") == versions
    assert (store.count(), store.count("version > 0")) == (len(heads), len(versions))

    def ordered(order, **page):
        return store.search(all_versions=True, order_by=order, **page)

    by_size = sorted(versions, key=lambda v: -v.n_states)
    assert [
        v for i in range(0, 99, 7) for v in ordered("states DESC", limit=7, offset=i)
    ] == by_size
    for order, sign in ("distance", 1), ("distance desc, name", -1):
        assert ordered(order) == sorted(
            versions, key=lambda v: 9 if v.distance is None else sign * v.distance
        )
    assert [v.tags["auc"] for v in ordered("tags.auc desc", limit=3)] == ["10", "0.93", "unknown"]


@pytest.mark.parametrize(
    ("written", "place", "says"),
    [
        ("states <", "", "expected a number"),
        ("state < 3", "state", "Did you mean states"),
        ("name = pump", "pump", "single quotes"),
        ('name = "pump"', '"pump"', "single quotes"),
        ("name = 'pump", "'pump", "single quotes"),
        ("name = 3", "3", "single quotes"),
        ("states = '3'", "'3'", "expected a number"),
        ("states = true", "true", "expected a number"),
        ("(states = 3", "", r"expected \)"),
        ("states = 3; drop table x", "; drop", "the end"),
        ("states like '3'", "'3'", "for text"),
        ("states < 1e999", "1e999", "too large"),
        ("tags.a in (1, 'b')", "'b'", "expected a number"),
        ("created > '2026-01-01'", "'2026", "zone"),
    ],
)
def test_a_wrong_filter_is_pointed_at(written, place, says):
    with pytest.raises(FilterError, match=says) as error:
        ps.open(":memory:").search(written)
    assert error.value.position == (written.index(place) if place else len(written))


def test_limits_on_filters(store, coin):
    store.save("m", coin)
    deepest = "tags.a = 'b'"
    for i in range(filters.MAX_NESTING):
        deepest = f"tags.a is null {'and' if i % 2 else 'or'} ({deepest})"
    tagged = " or ".join(f"tags.a = {i}" for i in range(filters.MAX_COMPARISONS))
    assert store.count(tagged) == store.count(tagged.replace("tags.a = ", "version = -")) == 0
    widest = " or ".join(["tags.a is null"] * filters.MAX_COMPARISONS)
    assert (
        store.count(deepest)
        == store.count(widest)
        == store.count(widest, all_versions=True)
        == store.count(f"states in ({'1,' * 4_000}1)")
        == 1
    )
    for written in (
        f"not ({deepest})",
        f"{widest} or states = 1",
        "not " * 2_000 + "states = 1",
        "(" * 10**6,
    ):
        with pytest.raises(ps.PfsaError, match="limit"):
            store.search(written)


def test_a_search_among_100000_versions_uses_indexes_and_builds_no_machine(
    store, url, coin, monkeypatch
):
    store.save("m", coin)
    numbers = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {}) "
    with connect(url) as connection:
        connection.execute(
            numbers.format(5_001) + "INSERT INTO pfsa_models SELECT i, 'm' || i, 20, 20, 1, FALSE, "
            "changed, digest FROM n, pfsa_models"
        )
        connection.execute(
            numbers.format(5_001)
            + "INSERT INTO pfsa_runs SELECT i, i, 1, 20, NULL, NULL, 'a' || i, "
            "created, mode, i, operation, 'way' || i, options, seed, package_version, data_digest, "
            "data_length, source, details, stop_reason, symbolizer, calibration FROM n, pfsa_runs"
        )
        connection.execute(
            numbers.format(100_001)
            + "INSERT INTO pfsa_versions SELECT (i + 38) / 20, (i + 38) % 20 + 1, (i + 38) / 20, "
            "(i + 38) % 20, NULL, 'split', '', '{}', i, i / 1e5, i / 1e5, NULL, '' FROM n"
        )
        connection.execute(
            "INSERT INTO pfsa_tags SELECT id, 20, 'site', 's' || id, id "
            "FROM pfsa_models WHERE id > 1"
        )
        connection.execute(
            "INSERT INTO pfsa_aliases SELECT id, 'a' || id, 3 FROM pfsa_models WHERE id > 1"
        )
        if "://" in url:
            connection.execute("ANALYZE")  # as autovacuum does
    assert store.count(all_versions=True) == 100_001
    monkeypatch.setattr(ps.Machine, "__init__", None)
    for (written, found), all_versions in itertools.product(
        {
            "tags.site = 's77'": 1,
            "tags.site < 4": 2,
            "alias = 'a9'": 1,
            "name = 'm7'": 20,
            "states < 10": 9,
            "states > 99999 and op = 'split'": 2,
            "entropy_rate < 0.0001": 8,
            "distance < 0.0001": 8,
            "method = 'way8'": 20,
            "author = 'a8'": 20,
            "symbols > 5000": 20,
            "op = 'init'": 1,
            "version = 21": 0,
            "tags.site = 's7' or tags.site = 's9'": 2,
            "alias = 'a7' or alias = 'a9'": 2,
            "(alias = 'a7' or tags.site = 's9') and states > 3": 2,
            "not (not alias = 'a7' and not tags.site = 's9')": 2,
            "tags.site = 's7' or states < 5": 5,
            "name = 'm7' and (op = 'split' or tags.site = 's9')": 20,
            "created < '2020-01-01T00:00Z'": 0,
        }.items(),
        [True, False],
    ):
        assert len(store.search(written, all_versions=True)) == found, written
        plan = plan_of(store, written, all_versions)
        scanned = re.findall(r"(?:SCAN|Seq Scan on) pfsa_(\w+)", plan)
        assert set(scanned) <= (set() if all_versions else {"models"}), f"{written}\n{plan}"
    # For 40 results PostgreSQL may prefer to read the 5,000 names and runs, but not the versions.
    written = "name = 'm7' or (method = 'way7' or author = 'a9')"
    assert store.count(written, all_versions=True) == 40
    assert not re.search("(SCAN|Seq Scan on) pfsa_versions", plan_of(store, written, True))


def plan_of(store, written, all_versions):
    with store._database.reading() as session:
        query = search.Search(session.backend, written, all_versions, False).ordered
        query = query.compile(session.connection, compile_kwargs={"literal_binds": True})
        explain = "EXPLAIN QUERY PLAN" if session.backend == "sqlite" else "EXPLAIN"
        return "\n".join(
            row[-1] for row in session.connection.exec_driver_sql(f"{explain} {query}")
        )
