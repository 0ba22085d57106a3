import gzip
import shlex

import pytest

import pfsastore as ps
from tests import sources
from tests.store.every_kind import KINDS


def column(result, k=0):
    return [line.split()[k] for line in result.out.splitlines()[1:]]


def test_list_filters_orders_and_pages(cli, pump, store):
    store.save("even", sources.even(), tags={"site": "north"})
    head = f"pump:{len(pump)}"
    assert column(cli("list")) == ["even:1", head]
    assert column(cli("list", "tags.site = 'north'")) == ["even:1"]
    assert column(cli(*shlex.split("list --order-by 'name desc' --limit 1"))) == [head]
    assert len(cli(*shlex.split("list --all-versions --offset 1 --json")).json) == len(pump)
    assert cli("list", "states > 99") == (0, "", "No model was found.\n")
    assert cli("list", "states > 99", "--json").json == []


def test_show_gives_the_whole_machine(cli, pump):
    shown, machine = cli("show", "pump", "--json").json, pump.machine
    edges = {
        (state["id"], t["target"], t["symbol"], t["count"])
        for state in shown["states"]
        for t in state["transitions"]
    }
    assert edges == set(machine.to_networkx().edges(keys=True, data="count"))
    text = cli("show", "pump").out
    assert all(part in text for part in (shown["digest"], "pump.txt", *machine.labels))


def test_a_long_table_says_what_it_left_out(cli, store):
    store.save("x", sources.chain([[0.5, 0.5]] * 32))
    assert "and 17 more" in cli("show", "x").out
    assert "q31" in cli("show", "x", "--all").out


def test_log_follows_one_branch_unless_asked_for_all(cli, pump, store):
    store.save("pump", ps.update(store.load("pump:2"), "abba"))
    last = len(pump) + 1
    assert column(cli("log", "pump")) == ["1", "2", str(last)]
    assert column(cli("log", "pump", "--all"), 1) == ["-", *map(str, range(1, last - 1)), "2"]
    assert column(cli(*shlex.split("log pump --newest-first --limit 1")), 1) == ["recount"]
    assert column(cli("runs", "pump")) == [f"1-{last - 1}", str(last)]


def test_diff_names_the_states_of_a_step(cli, pump):
    ((coarse, fine),) = pump.steps[1].classes.items()
    change = cli("diff", "pump:1", "pump:2", "--json").json
    assert change["states"] == [{"kind": "split", "before": [coarse], "after": list(fine)}]
    text = cli("diff", "pump:1", "pump:2").out
    assert all(f"{state} ({pump[1].labels[pump[1].row(state)]})" in text for state in fine)
    assert "0 changed" in cli("diff", "pump", "pump").out


def test_diff_matches_unrelated_models(cli, pump, store):
    store.save("copy", pump[2])
    assert "matched by behaviour" in cli("diff", "copy", "pump").out


def test_trace_and_joined_follow_the_classes(cli, pump):
    coarse, fine = next(iter(pump.steps[-1].classes.items()))
    links = cli("trace", "pump", coarse, "--json").json["ancestors"]
    assert {link["before"] for link in links if link["after"] == coarse} == set(fine)
    assert f"was made in pump:{len(pump)}" in cli("trace", "pump", coarse).out
    assert cli("joined", "pump", *fine[:2]).out.startswith(f"pump:{len(pump)} joined")
    assert cli("joined", "pump", *pump.machine.state_ids[:2], "--json").json is None


def test_reachable_and_follow_walk_the_transitions(cli, store):
    store.save("x", ps.Machine(["on", "off"], [[1, 0], [1, -1]], [[0.5, 0.5], [1, 0]]))
    store.save("even", sources.even())
    assert column(cli("reachable", "x", 0)) == ["0", "1"]
    assert column(cli("reachable", "x", "q1")) == ["1"]
    assert column(cli("follow", "x", "off", "on")) == ["1"]
    assert cli("follow", "x", "on", "off", "--json").json == []
    assert column(cli("follow", "even", "11")) == ["0", "1"]
    assert column(cli("follow", "even", "11", "--start", 1)) == ["1"]


def test_compare_gives_each_loss(cli, pump):
    command = shlex.split("compare pump:1 pump --data pump.txt")
    losses = [pump.model_at(k).log_loss(ps.read("pump.txt")) for k in (0, -1)]
    assert [row["loss"] for row in cli(*command, "--json").json] == pytest.approx(losses)
    assert column(cli(*command), 4) == [f"{loss:.4f}" for loss in losses]


def test_the_tradeoff_of_a_branch_names_its_versions(cli, pump, store):
    store.save("pump", ps.reduce(store.load("pump:4"), max_states=2))
    points = cli("tradeoff", "pump", "--json").json
    assert points[0]["ref"] == "pump:4"
    assert points[-1]["ref"] == store.version("pump").ref
    assert all(store.version(p["ref"]).n_states == p["n_states"] for p in points)
    assert len(column(cli("tradeoff", "pump:1", "--data", "pump.txt"))) == len(pump)


def test_smallest_prints_a_ref_alone(cli, pump):
    step = ps.smallest(pump, 0.05, ps.read("pump.txt"))
    printed = cli(*shlex.split("smallest pump --tolerance 0.05 --data pump.txt")).out
    assert printed == f"pump:{step + 1}\n"


def test_nearest_and_explain_rank_the_store(cli, pump, store):
    store.save("dice", ps.Machine("abc", [[0, 0, 0]], [[0.8, 0.1, 0.1]]))
    store.save("twin", pump.machine)
    assert column(cli("nearest", "pump")) == ["twin:1", "dice:1"]
    assert column(cli("explain", "pump.txt", "--filter", "name != 'pump'")) == ["twin:1", "dice:1"]
    assert len(cli(*shlex.split("explain pump.txt --like dice --limit 2 --json")).json) == 2


def test_derived_and_lineage_cross_names(cli, pump, store):
    store.save("small", ps.reduce(store.load("pump:4"), max_states=1))
    assert column(cli("derived", "pump:4")) == [store.version(name).ref for name in store.names()]
    assert ["small:1", "pump:4"] in [line.split()[:2] for line in cli("lineage").out.splitlines()]
    assert len(cli("lineage", "pump", "--json").json["edges"]) == len(pump) - 1
    assert "pump:4" in cli("show", "small:1").out


def test_list_and_history_look_at_the_past(cli, pump, store):
    then = store.history()[0].time.isoformat()
    store.alias(store.rollback("pump:2").head, "prod")
    assert column(cli("list", "emits('a')", "--at", then)) == [f"pump:{len(pump)}"]
    assert [e["action"] for e in cli("history", "--until", then, "--json").json] == ["save"]
    assert len(cli("history", "--since", then, "--action", "alias", "--json").json) == 1


def test_path_hitting_time_and_intervals(cli, store):
    counts = [[30, 10, 0], [0, 20, 20]]
    machine = ps.Machine.from_counts([0, 1, ps.END], [[0, 1, -1], [-1, 1, 0]], counts)
    store.save("x", machine)
    assert cli("path", "x", 0, 1, "--json").json == {
        "word": [1],
        "probability": 0.25,
        "states": [0, 1],
    }
    assert "0.2500" in cli("path", "x", "q0", "q1").out
    assert cli("path", "x", 1, 0).out == "No word leads there.\n"
    steps = [row["steps"] for row in cli("hitting-time", "x", "<end>", "--json").json]
    assert steps == pytest.approx([6, 2])
    assert "4.0000" in cli("hitting-time", "x", 1).out
    first = cli("intervals", "x", "--level", 0.9, "--json").json["transitions"][0]
    assert (first["count"], first["low"]) == (30, machine.intervals(0.9).low[0, 0])
    assert "At 95%" in cli("intervals", "x").out


def test_show_lists_every_piece_of_data(cli, pump, store):
    store.update("pump", "abba" * 5)
    store.save("pump", ps.reduce(store.load("pump"), max_states=2))
    text = cli("show", "pump").out
    assert "values from pump.txt" in text
    assert "20 values from" in text


def test_show_log_and_rollback_tell_of_a_partial_version(cli, tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((KINDS / "0001.store.sqlite.gz").read_bytes()))
    cli("upgrade", "--store", path)
    assert "only part" not in cli("show", "causal", "--store", path).out
    assert "(partial)" in cli("log", "causal", "--store", path).out
    for command in "show", "rollback":
        assert "holds only part of its run's data" in cli(command, "causal~1", "--store", path).out
