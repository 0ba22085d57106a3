"""The `demo` command: Example 2 of Adenis, Mukherjee and Ray, from signal to rollback."""

from __future__ import annotations

import os
import shlex
from itertools import accumulate, count, repeat

import pfsastore as ps
from pfsastore import progress
from pfsastore.cli.commands.managing import rolled_back
from pfsastore.cli.commands.versions import diff
from pfsastore.cli.options.common import DEFAULT_STORE
from pfsastore.cli.output import say, table

_SAMPLES = 1_000_000


def demo(store: ps.Store, location: str) -> None:
    """Learn, store, diff and roll back a worked example.

    It is Example 2 of Adenis, Mukherjee and Ray. The model takes a name that the store has never
    had: demo, or else demo-2 and so on.

    Example:
      pfsastore demo
    """
    name = _unused_name(store)
    say(f"1. Learn from {_SAMPLES:,} values of the logistic map, cut into three symbols.")
    with progress.task("Learning (the first run also compiles)"):
        run = _example_2()
    result = store.save(name, run, note="Example 2 of Adenis, Mukherjee and Ray")
    versions = store.log(result)
    say(f"Its {len(versions)} steps are now versions of {name!r} in {store.url}.", "")

    finest = max(versions, key=lambda version: version.n_states)
    sizes = f"{versions[0].n_states} states to {finest.n_states}"
    say(f"2. Splitting grew {sizes}, and merging took them down to {result.n_states}.")
    shown = [versions[0], finest, *(version for version in versions if version.op == "merge")]
    rows = [(v.ref, v.op, v.n_states, v.entropy_rate, v.distance) for v in shown]
    table(["ref", "op", "states", "entropy rate", "d to the data"], rows)

    say("", f"3. See what the last merge did: pfsastore diff {name}~1 {name}")
    diff(store, versions[-2].ref, result.ref, at=None, everything=False)
    say("", f"4. Go back to before the merges: pfsastore rollback {finest.ref}")
    say(f"{rolled_back(store.rollback(finest))} Nothing was deleted.", "", "Try next:")
    usual = location == os.environ.get("PFSASTORE_URL", DEFAULT_STORE)
    for command in (
        f"log {name} --all",
        f"rollback {result.ref}",
        f"show {name}",
        f"report {name} -o {name}.html",
        "learn YOUR_FILE --name mine",
    ):
        say(f"  pfsastore {command}" + ("" if usual else f" --store {shlex.quote(store.url)}"))


def _unused_name(store: ps.Store) -> str:
    from pfsastore.store.values import NoStoreError

    try:
        taken = store.checkpoint()  # it has archived and purged names too
    except NoStoreError:
        taken = {}
    return next(name for k in count(1) if (name := "demo" + f"-{k}" * (k > 1)) not in taken)


def _example_2() -> ps.Run:
    import numpy as np

    values = accumulate(repeat(3.75), lambda x, r: r * x * (1 - x), initial=0.5)
    signal, edges = np.fromiter(values, float, _SAMPLES), ps.Edges([0.70, 0.77])
    return ps.learn(signal, "dmarkov", symbolizer=edges, max_depth=10, min_gain=1e-5, eta=0.0027)
