"""Machines, models, runs, logs and diffs as HTML for a notebook. It holds no script."""

from functools import singledispatch
from typing import Any

from pfsastore.automaton.machine import Machine
from pfsastore.lineage.diff import Diff
from pfsastore.lineage.run import Run
from pfsastore.model.model import Model, as_model
from pfsastore.plot.drawings import machine_drawing
from pfsastore.text import counted
from pfsastore.web.charts import charts
from pfsastore.web.rendering import render
from pfsastore.web.summaries import model_facts, symbol_meanings

_ROWS = 12  # what a cell shows without scrolling


def _cell(title: str, **parts: Any) -> str:
    return render("notebook.html", title=title, most=_ROWS, **parts)


@singledispatch
def html(versions: Any) -> str:
    """What `Displayed` shows. A value of no type named below is a list of versions."""
    return _cell(counted(len(versions), "version"), rows=list(versions), heading="Version")


@html.register
def _model(thing: Machine | Model) -> str:
    model = as_model(thing)
    title = model.ref or type(thing).__name__
    picture = machine_drawing(model.machine)
    return _cell(title, named=model_facts(model), picture=picture, meanings=symbol_meanings(model))


@html.register
def _run(run: Run) -> str:
    return _cell(
        f"Run of {counted(len(run), 'step')}",
        named=model_facts(run.model)
        | {"Method": run.provenance.method, "Stopped": run.stop_reason},
        charts=charts(run.steps, range(len(run))),
        rows=list(enumerate(run.steps)),
        heading="Number",
    )


@html.register
def _diff(diff: Diff) -> str:
    return _cell(f"{diff.refs[0] or 'a'} → {diff.refs[1] or 'b'}", diff=diff)
