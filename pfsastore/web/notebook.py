"""Machines, models, runs, logs and diffs as HTML for a notebook. It holds no script."""

from typing import Any

from pfsastore.automaton.machine import Machine
from pfsastore.lineage.diff import Diff
from pfsastore.lineage.run import Run
from pfsastore.model.model import Model, as_model
from pfsastore.web.rendering import render


def html(value: Any) -> str:
    """What `Displayed` shows. A value of no type named here is a list of versions."""
    if isinstance(value, Machine | Model):
        return render("notebook.html", model=as_model(value), kind=type(value).__name__)
    if isinstance(value, Run):
        return render("notebook.html", run=value)
    return render("notebook.html", **{"diff" if isinstance(value, Diff) else "versions": value})
