"""What the commands that make a run share: saving it, and saying what was saved."""

from __future__ import annotations

from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pfsastore.cli import output
from pfsastore.cli.options.common import Json, StoreOptions, tags_of
from pfsastore.cli.options.groups import OptionGroup
from pfsastore.text import counted

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.lineage.run import Run
    from pfsastore.model.model import Model
    from pfsastore.store.values import Version


def _option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Saving")


class SaveOptions(OptionGroup):
    tags: Annotated[
        list[str] | None, _option("--tag", metavar="KEY=VALUE", help="A tag. It can be repeated.")
    ] = None
    note: Annotated[str | None, _option(metavar="TEXT", help="A note on the result.")] = None
    key: Annotated[
        str | None, _option(metavar="TEXT", help="A repeat with the same key saves nothing more.")
    ] = None
    store: StoreOptions
    as_json: Json = False

    def __post_init__(self) -> None:
        tags_of(self.tags)  # a mistyped tag is refused before any long work

    def load(self, ref: str) -> Model:
        with self.store.open() as store:
            return store.load(ref)

    @property
    def keywords(self) -> dict[str, Any]:
        return {"tags": tags_of(self.tags), "note": self.note, "key": self.key}

    def save(self, name: str, run: Run, branch: bool = False) -> None:
        started = datetime.now(UTC)
        with self.store.open() as store:
            version = store.save(name, run, branch=branch, **self.keywords)
        self.report(version, run, started)

    def report(self, version: Version, run: Run, started: datetime) -> None:
        if self.as_json:
            output.print_json({**vars(version), "stop_reason": run.stop_reason})
        elif len(run) == 1 and run.base and run.base.ref == version.ref:
            output.say(f"No step was taken from {version.ref}, since {run.stop_reason}.")
        elif self.key is not None and version.created < started:
            output.say(f"Nothing was saved: this key was already saved as {version.ref}.")
        else:
            output.facts(_saved(version, run))


def _saved(version: Version, run: Run) -> dict[str, Any]:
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


class ContinueOptions(SaveOptions):
    name: Annotated[
        str | None, _option(metavar="TEXT", help="Save under this name, not the model's own.")
    ] = None
    branch: Annotated[
        bool,
        _option("--branch", help="Save even if that drops data that the head gained meanwhile."),
    ] = False

    def name_for(self, model: Model) -> str:
        return str(model.ref).rpartition(":")[0] if self.name is None else self.name

    def continue_from(self, model: Model, run: Run) -> None:
        self.save(self.name_for(model), run, self.branch)

    def update_head(self, name: str, data: Dataset, new_classes: bool) -> None:
        started = datetime.now(UTC)
        with self.store.open() as store:
            version = store.update(name, data, new_classes=new_classes, **self.keywords)
            self.report(version, store.load_run(version), started)
