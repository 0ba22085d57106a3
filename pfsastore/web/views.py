"""What each page of the browser holds. The same values are its JSON."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pfsastore.errors import OptionError
from pfsastore.lineage.step import Step
from pfsastore.plot.drawings import STEP_STATES, machine_drawing
from pfsastore.store.store import Store
from pfsastore.store.values import UnknownRefError, Version
from pfsastore.web import summaries
from pfsastore.web.charts import charts
from pfsastore.web.version_tree import version_tree

PAGE = 50
_CURVE = 600
_EVENTS = 1000
_LARGEST = 10**7

Query = Mapping[str, str]


class View(NamedTuple):
    data: dict[str, Any]
    pictures: Callable[[], dict[str, Any]] = dict
    """A function that gives what only the page needs, so that JSON pays for no layout."""


def search(store: Store, query: Query) -> View:
    written, everything, paging = query.get("q", ""), "all" in query, _Paging.of(query)
    scope: Any = {"all_versions": everything, "archived": "archived" in query}
    versions = store.search(written, **scope, **paging.window)
    total = store.count(written, **scope)
    return View({"filter": written, "versions": versions, **paging.facts(total)})


def model(store: Store, query: Query) -> View:
    paging = _Paging.of(query)
    head = store.version(store.version(_text(query, "name")).name)
    window: Any = {"limit": PAGE + 1, "offset": paging.start, "newest_first": True}
    runs, events = store.runs(head.name, **window), store.history(head.name, **window)

    def pictures() -> dict[str, Any]:
        recent = store.history(head.name, limit=_EVENTS, newest_first=True)
        return {"tree": version_tree(store, runs[:PAGE], recent)}

    more = max(len(runs), len(events)) > PAGE
    data = {"head": head, "runs": runs[:PAGE], "events": events[:PAGE]}
    return View(data | {"page": paging.page, "more": more, "total": None}, pictures)


def log(store: Store, query: Query) -> View:
    tip, paging = store.version(_text(query, "ref")), _Paging.of(query)
    versions = store.log(tip, newest_first=True, **paging.window)
    return View({"version": tip, "versions": versions, **paging.facts(store.log_length(tip))})


def version(store: Store, query: Query) -> View:
    this, paging = store.version(_text(query, "ref")), _Paging.of(query)
    loaded, classes = store.load(this), store.classes(this)
    machine, line = loaded.machine, _line_through(store, this)
    place = [one.number for one in line].index(this.number)

    def pictures() -> dict[str, Any]:
        before = None if this.parent is None else store.load(f"{this.name}:{this.parent}").machine
        measures = this.n_states, this.entropy_rate, this.facts, this.distance, this.against
        shown_whole = before is None or machine.n_states <= STEP_STATES
        numbers = [one.number for one in line]
        return {
            "change": summaries.Change(
                Step(this.op, this.reason, classes, *measures), before, machine
            ),
            "picture": None if shown_whole else machine_drawing(machine),
            "named": summaries.model_facts(loaded),
            "charts": charts(line, numbers),
            "numbers": numbers,
        }

    data = {
        "version": this,
        "next": line[place + 1].number if place + 1 < len(line) else None,
        "classes": [{"coarse": coarse, "fine": fine} for coarse, fine in classes.items()],
        "alphabet": machine.alphabet,
        "states": summaries.likeliest_states(machine, paging.start, paging.start + PAGE),
    }
    return View(data | paging.facts(machine.n_states), pictures)


def _line_through(store: Store, this: Version) -> list[Version]:
    """The versions before and after this one: towards the head, or else to its newest child."""
    depth = store.log_length(this)
    start = max(depth - _CURVE // 2, 0)
    line: list[Version] = store.log(this.name, limit=_CURVE, offset=start)
    if this in line[:-1]:
        return line
    return [*store.log(this, limit=_CURVE, offset=start), *store.children(this)[-1:]]


def diff(store: Store, query: Query) -> View:
    paging = _Paging.of(query)
    if not query.get("a") and not query.get("b"):
        return View({"diff": None})
    a, b = (store.version(_text(query, side)) for side in "ab")
    change = store.diff(a, b)

    def pictures() -> dict[str, Any]:
        sides = {}
        for name, ref in ("before", a), ("after", b):
            touched = [getattr(states, name) for states in change.states]
            groups = {state: group for group, ids in enumerate(touched) for state in ids}
            machine = store.load(ref).machine
            sides[name] = machine, machine_drawing(machine, groups, frame=(580, 640))
        return {"sides": sides, "start": paging.start, "stop": paging.start + PAGE}

    total = max(len(change.states), len(change.transitions))
    return View({"diff": change, **paging.facts(total)}, pictures)


def state(store: Store, query: Query) -> View:
    this, paging = store.version(_text(query, "ref")), _Paging.of(query)
    trace = store.trace(this, _number(query, "id", None))
    machine = store.load(this).machine
    if trace.state not in machine.state_ids:
        this = store.version(f"{this.name}:{trace.born}")
        machine = store.load(this).machine

    def pictures() -> dict[str, Any]:
        picture = machine_drawing(machine, {trace.state: 0}, max_states=12)
        return {"picture": picture, "start": paging.start, "stop": paging.start + PAGE}

    (facts,) = summaries.states(machine, [machine.row(trace.state)])
    total = max(len(trace.ancestors), len(trace.descendants))
    return View({"version": this, "state": facts, "trace": trace, **paging.facts(total)}, pictures)


def verify(store: Store, query: Query) -> View:
    name = store.version(_text(query, "name")).name
    return View({"name": name, "problems": store.verify(name)})


class _Paging(NamedTuple):
    page: int

    @classmethod
    def of(cls, query: Query) -> "_Paging":
        return cls(max(_number(query, "page", 1), 1))

    @property
    def start(self) -> int:
        return (self.page - 1) * PAGE

    @property
    def window(self) -> dict[str, Any]:
        return {"limit": PAGE, "offset": self.start}

    def facts(self, total: int) -> dict[str, Any]:
        pages = max(-(-total // PAGE), 1)
        if self.page > pages:
            raise UnknownRefError(f"There is no page {self.page:,}.", f"The last is {pages:,}.")
        return {"page": self.page, "pages": pages, "more": self.page < pages, "total": total}


def _text(query: Query, name: str) -> str:
    if not query.get(name, "").strip():
        raise OptionError(f"No {name} was given.", "Give a model's name, or a ref such as pump:7.")
    return query[name]


def _number(query: Query, name: str, default: int | None) -> int:
    written = query.get(name, "").strip()
    if not written and default is not None:
        return default
    if not (written.isdecimal() and len(written) < 12 and int(written) <= _LARGEST):
        raise OptionError(f"{name} is {written!r}.", f"Give a whole number up to {_LARGEST:,}.")
    return int(written)
