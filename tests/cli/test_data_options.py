import io
from pathlib import Path

import pytest

import pfsastore as ps
from pfsastore.cli.options.data_options import ReadOptions

TABLE = "when;state;level\n" + "".join(
    f"01/02/2024 10:{minute:02};{'ab'[minute % 2]};{minute % 3},5\n" for minute in range(60)
)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, "Choose with --column from 'state', 'level'"),
        ({"column": ["level"]}, "Give --day-first or --month-first."),
        ({"column": ["level"], "decimal": "."}, "--fill, or give --kind 'symbols'"),
    ],
)
def test_hints_name_flags(tmp_path, options, hint):
    (path := tmp_path / "x.csv").write_text(TABLE)
    with pytest.raises(ps.PfsaError) as caught:
        ReadOptions(**options).read([path])
    assert hint in caught.value.hint


def test_learn_says_what_it_read_and_score_reads_standard_input(cli, monkeypatch):
    Path("x.csv").write_text(TABLE)
    learnt = cli("learn", "x.csv", "-c", "STATE", "--day-first", "--name", "pump")
    assert "Took column 'state'; times from 'when'." in learnt.out + learnt.err
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"abab\n")))
    with ps.open("pfsastore.db") as store:
        assert cli("score", "pump", "-", "--json").json["log_loss"] == store.load("pump").log_loss(
            "abab"
        )
