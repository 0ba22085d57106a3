import io
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.cli.commands.learning import METHODS
from pfsastore.cli.main import program
from pfsastore.cli.options import symbols
from pfsastore.learning.methods import catalog
from pfsastore.symbolize.kinds import KINDS
from tests import sources


def test_every_option_of_every_method_has_a_flag():
    options = {name for method in catalog.METHODS for name in catalog.defaults(method)}
    parameters = program(["learn"]).commands["learn"].params
    flags = {parameter.name for parameter in parameters if parameter.section == "Method"}
    assert flags == options | {"method", "seed", "bank"}


def test_the_help_names_every_method_and_symbolizer():
    assert set(METHODS) == set(catalog.METHODS)
    assert {*symbols.NAMES, "filtered"} == set(KINDS)  # that one is for the members of a bank


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("auto", {"max_states": 2}),
        ("dmarkov", {"max_depth": 3, "min_gain": 1e-3, "split_states": 9, "eta": 0.05}),
        ("tree", {"max_depth": 2}),
        ("fixed", {"depth": 2}),
        ("causal", {}),
        ("jump", {}),
        ("dwell", {"max_stay": 5}),
        ("runs", {"memory": 1, "min_count": 20}),
    ],
)
def test_learn_stores_what_python_learns(cli, pump, store, method, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    saved = cli("learn", "pump.txt", "--name", "x", "-m", method, *flags, "--json").json
    run = ps.learn(ps.read("pump.txt"), method, **options)
    assert store.load("x").machine == run.machine
    assert (saved["ref"], saved["stop_reason"]) == (f"x:{len(run)}", run.stop_reason)
    assert options.items() <= saved["provenance"]["options"].items()


def test_learn_says_what_it_read_and_why_it_stopped(cli, pump, store):
    command = "learn pump.txt pump.txt --name x --tag a=b=c --note hello --key once"
    result = cli(*command.split())
    assert "already saved" in cli(*command.split()).out
    (run,) = store.runs("x")
    assert "Read 10,000 values in 2 sequences from pump.txt" in result.err
    assert run.stop_reason in result.out
    assert (run.result.tags, run.result.note) == ({"a": "b=c"}, "hello")


def test_like_keeps_the_fitted_symbolizer(cli, store):
    np.save("a.npy", sources.logistic_signal(2000))
    np.save("b.npy", sources.logistic_signal(2000) ** 2)
    cli(*shlex.split("learn a.npy --name a -k 3 -m fixed --depth 2"))
    cli(*shlex.split("learn b.npy --name b --like a"))
    assert store.load("b").symbolizer == store.load("a").symbolizer
    assert store.version("b").provenance.options == {"depth": 2}


@pytest.mark.parametrize(
    ("text", "given", "alphabet"),
    [
        ("1\n-2\n10\n1\n" * 9, "-2, 1, 10, 7", (-2, 1, 10, 7)),
        ("0110" * 9, "0,1,2", ("0", "1", "2")),
        ('["a,b", "c", "c"]', '"a,b",c', ("a,b", "c")),
    ],
)
def test_an_alphabet_is_typed_as_the_data_is(cli, store, text, given, alphabet):
    Path("data.txt").write_text(text)
    cli("learn", "data.txt", "--name", "x", "--alphabet", given)
    assert store.load("x").machine.alphabet == alphabet


def test_ambiguous_integers_are_answered_in_flags(cli):
    np.save("counts.npy", np.arange(500))
    message = cli("learn", "counts.npy", "--name", "x", code=1).err
    assert "--symbolizer, such as quantile" in message
    assert "--alphabet" in message
    cli(*shlex.split("learn counts.npy --name x --symbolizer quantile -k 4"))


def test_edits_continue_from_their_ref(cli, pump, store):
    base, data = store.load("pump:3"), ps.read("pump.txt")
    (a, b), label = base.machine.state_ids[:2], base.machine.labels[0]
    for command, run in {
        "reduce pump:3 --max-states 3": ps.reduce(base, max_states=3),
        "reduce pump:3 --eta 0.1 --data pump.txt -m tree": ps.reduce(
            base, 0.1, data, method="tree"
        ),
        f"merge pump:3 {a} {b}": ps.merge(base, a, b),
        f"split pump:3 {label} pump.txt": ps.split(base, a, data),
        "update pump:3 pump.txt": ps.update(base, data),
    }.items():
        assert run.stop_reason in cli(*command.split()).out
        assert store.load("pump").machine == run.machine
        assert store.runs("pump")[-1].base == 3


def test_an_edit_can_take_a_new_name_or_no_step(cli, pump, store):
    cli(*shlex.split("reduce pump --max-states 2 --name small"))
    assert store.version("small").n_states <= 2
    assert "No step was taken" in cli(*shlex.split("reduce pump --eta 1e-9")).out
    assert len(store.runs("pump")) == 1


def test_a_number_is_an_id_unless_it_is_called_a_label(cli, store):
    store.save("x", ps.Machine("a", [[0]] * 3, [[1]] * 3, labels=["2", "1", "01"]))
    for states, merged in ("2 1", (1, 2)), ("2 1 --label", (0, 1)), ("01 0", (0, 2)):
        cli("merge", "x:1", *states.split())
        assert list(store.classes("x").values()) == [merged]


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize(
    "alphabet",
    ["ab", "01", [0, 1], [-5, 1000], ["on", "off"], ["a b", "c,d"], ["é", " "], ["NA", "1.5"]],
)
def test_a_sample_is_read_back_by_score_and_learn(cli, store, monkeypatch, alphabet, traces):
    if traces:
        machine = ps.Machine([*alphabet, ps.END], [[0, 0, 0]], [[0.5, 0.3, 0.2]])
    else:
        machine = ps.Machine(alphabet, [[0, 0]], [[0.7, 0.3]])
    store.save("x", machine)
    drawn = machine.sample(200, seed=3)
    cli(*shlex.split("sample x -n 200 --seed 3 -o drawn.txt"))
    printed = cli(*shlex.split("sample x -n 200 --seed 3")).out
    assert printed == Path("drawn.txt").read_text(encoding="utf-8")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(printed.encode())))
    loss = cli("score", "x", "-", "--json").json["log_loss"]
    assert loss == pytest.approx(ps.Model(machine).log_loss(drawn))
    cli(*shlex.split("learn drawn.txt --name y -m fixed"), *["--traces"] * traces)
    assert store.load("y").machine == ps.learn(drawn, "fixed", traces=traces).machine


def test_symbols_are_never_scored_as_a_signal_unasked(cli, store):
    run = ps.learn(sources.logistic_signal(2000), "fixed", symbolizer=ps.Quantile(3))
    store.save("x", run)
    cli("sample", "x", "-o", "drawn.txt")
    drawn = run.machine.sample(100)
    assert "--kind symbols" in cli("score", "x", "drawn.txt", code=1).err
    for kind, model in ("symbols", ps.Model(run.machine)), ("signal", run.model):
        loss = cli("score", "x", "drawn.txt", "--kind", kind, "--json").json["log_loss"]
        assert loss == pytest.approx(model.log_loss(drawn.astype(float)))


def test_scores_of_each_case_and_each_symbol(cli, store):
    store.save("x", ps.Machine(["a", "b", ps.END], [[0, 0, 0]], [[0.5, 0.25, 0.25]]))
    Path("log.csv").write_text("id,step\nk1,a\nk2,b\nk1,b\n")
    score = shlex.split("score x log.csv --case id --column step")
    assert cli(*score, "--sequences", "--json").json == [
        {"sequence": "k1", "log_prob": -5},
        {"sequence": "k2", "log_prob": -4},
    ]
    assert cli(*score, "--surprisal").out.split() == ["1", "2", "2", "2", "2"]
    assert cli(*score).out.startswith("1.8000 bits")


def test_a_sample_replaces_a_file_only_when_asked(cli, pump):
    cli(*shlex.split("sample pump -n 5 -o pump.txt --overwrite"))
    assert Path("pump.txt").read_text().strip() == "".join(pump.machine.sample(5))


def test_the_demo_leaves_every_model_that_was_there(cli, store):
    mine = store.save("demo", sources.even())
    store.archive("demo")
    for name in "demo-2", "demo-3":
        out = cli("demo").out
        (run,) = store.runs(name)
        assert run.result.n_states <= 8
        assert run.result.distance < 0.0027
        assert store.version(name).op == "split"
    assert [version.digest for version in store.versions("demo")] == [mine.digest]
    for suggestion in out.split("Try next:\n")[1].splitlines()[:3]:
        assert cli(*shlex.split(suggestion)[1:]).out


@pytest.mark.parametrize(
    "data",
    ["sequences/lambda_virus.fa", "anomaly_nab/machine_temperature_system_failure.csv -c value"],
)
def test_a_real_file_goes_from_learning_to_a_rollback(cli, public_data, data):
    file, *options = data.split()
    data = [public_data / file, *options]
    learnt = cli("learn", *data, "--name", "x", "--json").json
    assert cli("log", "x", "--json").json[-1]["digest"] == learnt["digest"]
    assert cli("diff", "x:1", "x", "--json").json["n_states"][1] == learnt["n_states"]
    best = cli("score", "x", *data, "--json").json["log_loss"]
    assert best == pytest.approx(learnt["entropy_rate"], abs=0.01)
    cli("rollback", "x:1")
    assert cli("score", "x", *data, "--json").json["log_loss"] > best
