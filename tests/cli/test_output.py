import io
import sys
import time
from contextlib import suppress
from functools import reduce

import numpy as np
import pytest
from rich.cells import cell_len

import pfsastore as ps
from pfsastore import progress
from pfsastore.cli import bars, output
from pfsastore.jsonable import jsonable

AWKWARD = "[bold]:smile:[/red]\x1b[2J\n\u202e"
SPELT = r"[bold]:smile:[/red]\x1b[2J\n\u202e"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def on_terminal(monkeypatch, stream):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, stream, screen := Terminal())
    return screen


def test_columns_line_up_in_any_script(capsys):
    output.table(["name", "n", "x"], [("温度計", 1000, 0.5), ("a", None, 1e-7)])
    assert capsys.readouterr().out.splitlines() == [
        "name       n        x",
        "温度計  1000   0.5000",
        "a          -  1.0e-07",
    ]


def test_a_pipe_gets_whole_rows(capsys):
    output.table(["n", "text"], [(1, "word " * 50 + AWKWARD)])
    assert capsys.readouterr().out.splitlines()[1] == "1  " + "word " * 50 + SPELT


def test_a_terminal_gets_every_word_within_its_width(monkeypatch):
    screen = on_terminal(monkeypatch, "stdout")
    output.table(["n", "text"], [(1, "word " * 50 + AWKWARD)])
    output.say("word " * 50)
    text = screen.getvalue()
    assert max(map(cell_len, text.splitlines())) <= 80
    assert text.count("word") == 100
    assert SPELT in text


@pytest.mark.parametrize("command", ["list", "show", "history", "trace 0", "reachable 0"])
def test_stored_text_stays_text(cli, store, command):
    machine = ps.Machine([AWKWARD], [[0]], [[1]], labels=[AWKWARD])
    store.save("[b]é", machine, tags={"k": AWKWARD}, note=AWKWARD)
    name, *rest = command.split()
    out = cli(name, *["[b]é"] * (name != "list"), *rest).out
    assert "[bold]:smile:[/red]" in out
    assert out.replace("\n", "").isprintable()


def wait_for(screen, text):
    deadline = time.monotonic() + 30
    while text not in screen.getvalue():
        assert time.monotonic() < deadline, screen.getvalue()
        time.sleep(0.01)


def test_a_terminal_shows_any_long_work_and_is_wiped_for_results_and_by_ctrl_c(monkeypatch):
    screen = on_terminal(monkeypatch, "stderr")
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setattr(bars, "_SILENCE", 0)
    with suppress(KeyboardInterrupt), bars.on_terminal():
        wait_for(screen, "Working")
        output.say("result")
        with progress.task("Counting\x1b", 10) as advance, progress.task("Merging"):
            advance(5)
            wait_for(screen, r"Counting\x1b [#####-----] 50%  Merging")
            raise KeyboardInterrupt
    seen = []
    for line in screen.getvalue().split("\n"):
        seen.append(reduce(lambda old, new: new + old[len(new) :], line.split("\r")).rstrip())
    assert seen == ["result", ""]


def test_a_pipe_gets_no_progress(capsys):
    with bars.on_terminal(), progress.task("Counting", 10) as advance:
        advance(5)
    assert capsys.readouterr() == ("", "")


def test_arrays_times_and_the_end_become_json_values():
    values = np.array([1.5, np.inf]), np.int8(3), np.datetime64("2026-03-01T09:00"), ps.END
    assert jsonable(values) == [[1.5, None], 3, "2026-03-01T09:00", None]


def test_right_to_left_text_is_isolated_on_a_terminal_alone(monkeypatch, capsys):
    output.say("אב:1 -> גד:2")
    assert capsys.readouterr().out == "אב:1 -> גד:2\n"
    screen = on_terminal(monkeypatch, "stdout")
    output.say("אב:1 -> גד:2")
    assert screen.getvalue() == "\u2068אב\u2069:1 -> \u2068גד\u2069:2\n"


def test_a_note_keeps_its_lines(capsys):
    output.facts({"note": "one\ntwo", "nothing": ""})
    assert capsys.readouterr().out == "note  one\n      two\n"
