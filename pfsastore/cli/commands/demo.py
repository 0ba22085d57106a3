"""The `demo` command: Example 2 of Adenis, Mukherjee and Ray, from signal to rollback."""

from __future__ import annotations

import os
import shlex
from itertools import accumulate, count, repeat
from typing import TYPE_CHECKING

import pfsastore as ps
from pfsastore import progress
from pfsastore.cli import output
from pfsastore.cli.commands.managing import rolled_back
from pfsastore.cli.commands.versions import print_diff
from pfsastore.cli.options.common import DEFAULT_STORE, StoreOptions

if TYPE_CHECKING:
    from pfsastore.store.store import Store
    from pfsastore.store.values import Version

_SAMPLES = 1_000_000


def demo(store: StoreOptions) -> None:
    """Learn, store, diff and roll back a worked example.

    It is Example 2 of Adenis, Mukherjee and Ray. The model takes a name that the store has never
    had: demo, or else demo-2 and so on.

    Example:
      pfsastore demo
    """
    with store.open() as opened:
        name = _unused_name(opened)
        output.say(
            f"1. Learn from {_SAMPLES:,} values of the logistic map, cut into three symbols."
        )
        with progress.task("Learning (the first run also compiles)"):
            run = _example_2()
        result = opened.save(name, run, note="Example 2 of Adenis, Mukherjee and Ray")
        versions = opened.log(result)
        output.say(f"Its {len(versions)} steps are now versions of {name!r} in {opened.url}.")
        finest = max(versions, key=lambda version: version.n_states)
        _reduction(versions, finest)
        _heading(f"3. See what the last merge did: pfsastore diff {name}~1 {name}")
        print_diff(opened.diff(versions[-2], result))
        _heading(f"4. Go back to before the merges: pfsastore rollback {finest.ref}")
        output.say(f"{rolled_back(opened.rollback(finest))[0]} Nothing was deleted.")
        usual = store.location == os.environ.get("PFSASTORE_URL", DEFAULT_STORE)
        _what_next(result, "" if usual else f" --store {shlex.quote(opened.url)}")


def _unused_name(store: Store) -> str:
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


def _heading(text: str) -> None:
    output.say()
    output.say(text)


def _reduction(versions: list[Version], finest: Version) -> None:
    first, last = versions[0], versions[-1]
    _heading(
        f"2. Splitting grew {first.n_states} states to {finest.n_states}, and merging took them "
        f"down to {last.n_states}."
    )
    shown = [first, finest, *(version for version in versions if version.op == "merge")]
    rows = [(v.ref, v.op, v.n_states, v.entropy_rate, v.distance) for v in shown]
    output.table(["ref", "op", "states", "entropy rate", "d to the data"], rows)


def _what_next(result: Version, store: str) -> None:
    _heading("Try next:")
    for command in (
        f"log {result.name} --all",
        f"rollback {result.ref}",
        f"show {result.name}",
        f"report {result.name} -o {result.name}.html",
        "learn YOUR_FILE --name mine",
    ):
        output.say(f"  pfsastore {command}{store}")
