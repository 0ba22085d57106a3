"""What the commands that make a run share: saving it, and saying what was saved."""

from __future__ import annotations

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pfsastore as ps
from pfsastore.cli import output
from pfsastore.cli.options.common import Option, tags_of
from pfsastore.text import counted

_option = partial(Option, section="Saving")


@_option("--tag tags KEY=VALUE", "A tag. It can be repeated.", multiple=True)
@_option("--note TEXT", "A note on the result.")
@_option("--key TEXT", "A repeat with the same key saves nothing more.")
class Saving:
    def __init__(self, store: ps.Store, tags: list[str], **keywords: Any) -> None:
        self._store, self._keywords = store, keywords
        keywords["tags"] = tags_of(tags)

    def save(self, name: str, run: ps.Run, branch: bool = False) -> dict[str, Any]:
        started = datetime.now(UTC)
        version = self._store.save(name, run, branch=branch, **self._keywords)
        return self._report(version, run, started)

    def update(self, name: str, data: ps.Dataset, new_classes: bool) -> dict[str, Any]:
        started = datetime.now(UTC)
        version = self._store.update(name, data, new_classes=new_classes, **self._keywords)
        return self._report(version, self._store.load_run(version), started)

    def _report(self, version: ps.Version, run: ps.Run, started: datetime) -> dict[str, Any]:
        if len(run) == 1 and run.base and run.base.ref == version.ref:
            output.say(f"No step was taken from {version.ref}, since {run.stop_reason}.")
        elif self._keywords["key"] is not None and version.created < started:
            output.say(f"Nothing was saved: this key was already saved as {version.ref}.")
        else:
            output.facts(_saved(version, run))
        return {**vars(version), "stop_reason": run.stop_reason}


def _saved(version: ps.Version, run: ps.Run) -> dict[str, Any]:
    from pfsastore.lineage.diff import described

    ops, symbolizer = Counter(step.op for step in run.steps[1:]), run.model.symbolizer
    return {
        "saved": version.ref,
        "from": run.base and run.base.ref,
        "method": version.method,
        "symbolizer": symbolizer and described(symbolizer),
        "steps": [counted(n, op) for op, n in ops.items()],
        "last step": run.base and version.reason,
        "states": version.n_states,
        "entropy rate": f"{version.entropy_rate:.4f} bits a symbol",
        "distance": version.against and f"{output.cell(version.distance)} to the {version.against}",
        "skipped": run.provenance.details.get("skipped") or None,
        "stopped": run.stop_reason,
    }


@_option("--name TEXT", "Save under this name, not the model's own.")
@_option("--branch", "Save even if that drops data that the head gained meanwhile.")
class Continuing:
    """The model that a command starts from, and where its result goes."""

    def __init__(
        self, store: ps.Store, ref: str, saving: Saving, name: str | None, branch: bool
    ) -> None:
        self._store, self._ref, self._saving = store, ref, saving
        self.model, self.branch = store.load(ref), branch
        self.name = str(self.model.ref).rpartition(":")[0] if name is None else name

    def with_run(self) -> ps.Run | ps.Model:
        """The run that the model ends, or the model alone if it is from the middle of one."""
        run = self._store.load_run(self._ref)
        return run if run.model.ref == self.model.ref else self.model

    def save(self, run: ps.Run) -> dict[str, Any]:
        return self._saving.save(self.name, run, self.branch)
