"""What the pages of a version hold: its step, its machine, its states and its diffs."""

from collections.abc import Callable
from typing import Any

from pfsastore.plot.close_ups import Snapshot
from pfsastore.plot.drawings import STEP_STATES, machine_drawing, map_levels
from pfsastore.store.store import Store
from pfsastore.store.values import Trace, UnknownRefError, Version, well_formed
from pfsastore.web import summaries
from pfsastore.web.bank_summary import bank_of
from pfsastore.web.branches import Branches, if_readable
from pfsastore.web.charts import charts
from pfsastore.web.requests import PAGE, Paging, Query, View, number, quoted, text

_CURVE = 600  # versions in a chart: two to each of its pixels
_LEGIBLE = 1700, 1150  # points; a map opens with the fullest level that a screen shows at this size


def version(store: Store, query: Query) -> View:
    this, paging = store.version(text(query, "ref")), Paging.of(query)
    loaded, classes = store.load(this), store.classes(this)
    machine, branches = loaded.machine, _branches(store, this.name)
    children = [child.number for child in _listed(lambda: store.children(this))]
    onward = [child for child in children if child in branches.line()] or children

    def pictures() -> dict[str, Any]:
        parent = f"{this.name}:{this.parent}"
        before = None if this.parent is None else if_readable(lambda: store.load(parent))
        shown_whole = this.op == "init" or machine.n_states <= STEP_STATES
        line = _listed(lambda: _line_through(store, this, branches))
        line = line if this in line else [this]
        numbers = [one.number for one in line]
        return {
            "change": summaries.Change.of(
                this, classes, Snapshot.of(before.machine) if before else None, Snapshot.of(machine)
            ),
            "picture": None if shown_whole else machine_drawing(machine),
            "named": summaries.model_facts(loaded),
            "meanings": summaries.symbol_meanings(loaded),
            "charts": charts(line, numbers),
            "numbers": numbers,
        }

    data = {
        "version": this,
        "next": onward[-1] if onward else None,
        "children": children,
        "standing": branches.standing(this.number),
        "classes": [{"coarse": coarse, "fine": fine} for coarse, fine in classes.items()],
        "alphabet": machine.alphabet,
        "states": summaries.likeliest_states(machine, paging.start, paging.start + PAGE),
        "costliest": _listed(lambda: _costliest(store, this)),
        "derived": _listed(lambda: store.derived(this)),
        "pieces": loaded.provenance.pieces,
        "bank": bank_of(loaded),
    }
    return View(data | paging.facts(machine.n_states), pictures)


def _listed(read: Callable[[], list[Version]]) -> list[Version]:
    """A sound version's page is shown whatever state the versions that it mentions are in."""
    return [version for version in if_readable(read) or () if well_formed(version)]


def _branches(store: Store, name: str) -> Branches:
    rollbacks = if_readable(lambda: store.history(name, action="rollback", newest_first=True))
    return Branches(store, name, rollbacks or ())


def _line_through(store: Store, this: Version, branches: Branches) -> list[Version]:
    """The versions before this one, and those after it on the way to the head."""
    start = max(len(branches.line(this.number)) - _CURVE // 2, 0)
    tip = this.name if this.number in branches.line() else this
    return store.log(tip, limit=_CURVE, offset=start)


def _costliest(store: Store, this: Version) -> list[Version]:
    """The merges of this version's run that added most to the entropy rate."""
    own = f"name = {quoted(this.name)} and created = '{this.created.isoformat()}' and op = 'merge'"
    return store.search(own, archived=True, order_by="cost desc", limit=summaries.COSTLIEST)


def machine(store: Store, query: Query) -> View:
    """The whole machine of a version, or of one member of its bank."""
    this, member = store.version(text(query, "ref")), query.get("member")
    model, paging = store.load(this), Paging.of(query)
    if member is not None and member not in model.bank:
        raise UnknownRefError(f"{this.ref} has no member {member!r}.", "Its page lists its bank.")
    chosen = model if member is None else model.bank[member]
    shown = chosen.machine

    def pictures() -> dict[str, Any]:
        levels = map_levels(shown)
        legible = [k for k, level in enumerate(levels) if level.overflow(_LEGIBLE) == 1]
        meanings = summaries.symbol_meanings(chosen)
        return {"levels": levels, "opening": max(legible, default=0), "meanings": meanings}

    states = summaries.likeliest_states(shown, paging.start, paging.start + PAGE)
    data = {"version": this, "member": member, "states": states}
    return View(data | paging.facts(shown.n_states), pictures)


def diff(store: Store, query: Query) -> View:
    paging = Paging.of(query)
    if not query.get("a") and not query.get("b"):
        return View({"diff": None})
    a, b = (store.version(text(query, side)) for side in "ab")
    change = store.diff(a, b)

    def pictures() -> dict[str, Any]:
        sides = {}
        for name, ref in ("before", a), ("after", b):
            touched = [getattr(states, name) for states in change.states]
            groups = {state: group for group, ids in enumerate(touched) for state in ids}
            machine = store.load(ref).machine
            sides[name] = machine, machine_drawing(machine, groups, frame=(580, 640))
        return {"sides": sides, "rows": paging.rows}

    total = max(map(len, (change.states, change.transitions, change.bank, change.limits)))
    return View({"diff": change, **paging.facts(total)}, pictures)


def state(store: Store, query: Query) -> View:
    """A state's lineage. One that the version no longer has is shown as it was last."""
    this, paging = store.version(text(query, "ref")), Paging.of(query)
    trace = store.trace(this, number(query, "id"))
    branches = _branches(store, this.name)
    holder = _last_holder(store, this, trace, branches)
    machine = store.load(holder).machine

    def pictures() -> dict[str, Any]:
        later = [link for link in trace.descendants if branches.related(link.number, this.number)]
        elsewhere = [
            link for link in trace.descendants if not branches.related(link.number, this.number)
        ]
        return {
            "picture": machine_drawing(machine, {trace.state: 0}, max_states=12),
            "later": later,
            "elsewhere": elsewhere,
            "standing": branches.standing,
            "rows": paging.rows,
        }

    (facts,) = summaries.states(machine, [machine.row(trace.state)])
    total = max(len(trace.ancestors), len(trace.descendants))
    data = {"version": this, "last_in": holder.ref, "state": facts, "trace": trace}
    return View(data | paging.facts(total), pictures)


def _last_holder(store: Store, this: Version, trace: Trace, branches: Branches) -> Version:
    """This version, or else the one before the step on the way to it that ended the state."""
    for link in trace.descendants:
        if link.before == trace.state and link.number in branches.line(this.number):
            return store.version(f"{this.name}:{link.number}~1")
    return this
