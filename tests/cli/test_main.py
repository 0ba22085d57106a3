import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import pfsastore as ps
from pfsastore.cli.main import COMMANDS, program

DOCS = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
HEAVY = {"numba", "sklearn", "matplotlib", "alembic", "scipy", "pydantic", "polars"}
PROGRAM = [sys.executable, "-m", "pfsastore"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_is_in_the_docs_and_has_examples_that_parse(cli, name):
    assert re.search(rf"^\| [^|]*`{name}[ `]", DOCS, re.MULTILINE)
    command = program([name]).commands[name]
    examples = command.help.partition("Example:")[2].replace("\\\n", "").strip().splitlines()
    calls = [
        shlex.split(re.split(r" [>|#] ", line.split("pfsastore ")[-1])[0]) for line in examples
    ]
    own = [call[1:] for call in calls if call[:1] == [name]]
    assert own
    for args in own:
        command.make_context(name, args)
    assert "Example:" in cli(name, "--help").out


def test_the_session_in_the_docs_runs(cli, store):
    for line in filter(None, DOCS.split("```sh\n")[1].split("```")[0].splitlines()):
        cli(*shlex.split(line)[1:])
    assert [run.result.provenance.operation for run in store.runs("pump")] == [
        "learn",
        "reduce",
        "update",
    ]


def test_help_and_version(cli):
    assert all(f" {name} " in cli().out for name in ("demo", "learn", "verify"))
    assert cli("--version").out == f"pfsastore {ps.__version__}\n"


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [("list", "numpy"), ("log pump", "numpy"), ("show pump", "scipy"), ("--help", "sqlalchemy")],
)
def test_looking_imports_nothing_heavy(pump, command, unneeded):
    args = [sys.executable, "-X", "importtime", "-m", "pfsastore", *command.split()]
    done = subprocess.run(args, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "click" in imported
    assert not imported & {*HEAVY, unneeded}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn absent.txt --name pump", "absent.txt"),
        ("learn empty.txt --name pump", "empty"),
        ("learn . --name pump", "directory"),
        ("learn pump.txt --name a:b", "meaning in a ref"),
        ("learn pump.txt --name pump -m best", "no method 'best'"),
        ("learn pump.txt --name pump --max-states 0", "--max-states is 0"),
        ("learn pump.txt --name pump --depth 2", "--max-depth"),
        ("learn pump.txt --name pump --tag site", "KEY=VALUE"),
        ("learn pump.txt --name pump --tag a=1 --tag a=2", "two values"),
        ("learn pump.txt --name pump --alphabet a,b", "--alphabet"),
        ("learn pump.txt --name pump --like valve", "valve"),
        ("update pump empty.txt", "empty"),
        ("reduce pump --eta nan", "eta is nan"),
        ("reduce pump --column flow", "--data"),
        ("merge pump 900 901", "no state 900"),
        ("split pump zz pump.txt", "no state 'zz'"),
        ("list 'states <'", "character 9"),
        ("list --limit -1", "limit is -1"),
        ("show pmup", "Did you mean 'pump'"),
        ("show pump --at 2026-03-01T09:00", "time zone"),
        ("show pump --store pump.txt", "pump.txt"),
        ("show pump --store absent.db", "absent.db"),
        ("log pump:999", "999"),
        ("log pump --all --at 2026-03-01T09:00Z", "--all and --at"),
        ("runs valve", "valve"),
        ("diff pump pump@prod", "prod"),
        ("trace pump 999", "999"),
        ("joined pump 1 1", "same state"),
        ("reachable pump 999", "999"),
        ("follow pump a --start 999", "999"),
        ("score pump empty.txt", "empty"),
        ("score pump pump.txt --sequences --surprisal", "together"),
        ("sample pump -n -1 -o new.txt", "n is -1"),
        ("sample pump -o pump.txt", "--overwrite"),
        ("sample pump -o absent/new.txt", "no folder"),
        ("compare pump valve --data pump.txt", "valve"),
        ("tradeoff pump --data absent.txt", "absent.txt"),
        ("smallest pump --tolerance -1", "tolerance is -1"),
        ("nearest pump --filter size", "filter"),
        ("explain absent.txt", "absent.txt"),
        ("rollback pump~999", "pump"),
        ("alias pump a@b", "meaning in a ref"),
        ("unalias pump prod", "prod"),
        ("tag pump", "No tag"),
        ("note valve hello", "valve"),
        ("archive valve", "valve"),
        ("restore valve", "valve"),
        ("purge pump", "--confirm"),
        ("purge pump --confirm valve", "--confirm"),
        ("copy valve other.db", "valve"),
        ("copy pump pump.txt", "pump.txt"),
        ("upgrade --store pump.txt", "pump.txt"),
        ("history valve", "valve"),
        ("verify --checkpoint pump.txt", "not a checkpoint"),
        ("verify --checkpoint absent.json", "absent.json"),
        ("checkpoint --store absent.db", "absent.db"),
        ("check-data pump absent.txt", "absent.txt"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(cli, pump, command, cause):
    Path("empty.txt").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(*shlex.split(command), code=1)
    assert cause in result.err.partition("Error: ")[2]
    assert result.out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["lst", "list --limit many", "learn x", "show a b", "--stor"])
def test_a_mistyped_command_points_at_the_help(cli, command):
    assert "--help" in cli(*command.split(), code=2).err


@pytest.mark.parametrize(
    ("command", "code"), [("URL", 2), ("show pump URL", 2), ("show URL", 1), ("copy URL pump", 1)]
)
def test_an_address_in_the_wrong_place_keeps_its_password(cli, pump, command, code):
    args = command.replace("URL", "postgresql://me:s3cret@db.invalid/models").split()
    assert "s3cret" not in cli(*args, code=code).err


def test_the_store_is_the_option_then_the_variable_then_the_default(cli, monkeypatch):
    for variable, args, made in [
        ("b.db", ["--store", "a.db"], "a.db"),
        ("b.db", [], "b.db"),
        ("", [], "pfsastore.db"),
    ]:
        monkeypatch.setenv("PFSASTORE_URL", variable)
        before = set(Path().iterdir())
        cli("upgrade", *args)
        assert set(Path().iterdir()) - before == {Path(made)}


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_a_run_that_is_cut_short_saves_nothing(cli, monkeypatch, error, code):
    def stop(*args, **options):
        raise error

    monkeypatch.setattr(ps, "learn", stop)
    Path("data.txt").write_text("abab")
    cli("learn", "data.txt", "--name", "x", code=code)
    assert not Path("pfsastore.db").exists()


def test_a_closed_pipe_ends_quietly(pump):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, "log", "pump"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_message(pump):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*PROGRAM, "list"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"Error: No space left on device.\n")


def test_ctrl_c_inside_a_callback_still_stops_the_command(cli):
    script = """
import ctypes, signal, sys
import pfsastore
from pfsastore.cli.main import main
interrupted = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))
signal.signal(signal.SIGINT, signal.default_int_handler)
pfsastore.open = lambda location: (interrupted(), print("went on"))
sys.exit(main())
"""
    done = subprocess.run([sys.executable, "-c", script, "list"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")
