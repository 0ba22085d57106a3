"""What the pages of a version hold: its step, its machine, its states and its diffs."""

from collections.abc import Callable

from pfsastore.plot.close_ups import Snapshot
from pfsastore.plot.drawings import STEP_STATES, machine_drawing, map_levels
from pfsastore.store.store import Store
from pfsastore.store.values import Trace, UnknownRefError, Version, well_formed
from pfsastore.web import summaries
from pfsastore.web.branches import Branches, if_readable
from pfsastore.web.query import Query, View, quoted
from pfsastore.web.stepper import Change

_CURVE = 600  # versions in a chart: two to each of its pixels
_LEGIBLE = 1700, 1150  # points; a map opens with the fullest level that a screen shows at this size


def version(store: Store, query: Query) -> View:
    this = store.version(query.text("ref"))
    model, classes = store.load(this), store.classes(this)
    machine, branches = model.machine, _branches(store, this.name)
    children = [child.number for child in _listed(lambda: store.children(this))]
    onward = [child for child in children if child in branches.line()] or children
    yield {
        "version": this,
        "next": onward[-1] if onward else None,
        "children": children,
        "standing": branches.standing(this.number),
        "classes": [{"coarse": coarse, "fine": fine} for coarse, fine in classes.items()],
        "alphabet": machine.alphabet,
        "states": summaries.likeliest_states(machine, query.rows),
        "costliest": _listed(lambda: _costliest(store, this)),
        "derived": _listed(lambda: store.derived(this)),
        "pieces": model.provenance.pieces,
        "bank": summaries.bank_of(model),
        **query.paged(machine.n_states),
    }

    parent = this.parent and if_readable(lambda: store.load(f"{this.name}:{this.parent}"))
    before = Snapshot.of(parent.machine) if parent else None
    shown_whole = this.op == "init" or machine.n_states <= STEP_STATES
    line = _listed(lambda: _line_through(store, this, branches))
    yield {
        "model": model,
        "change": Change(this, classes, before, Snapshot.of(machine)),
        "picture": None if shown_whole else machine_drawing(machine),
        "line": line if this in line else [this],
    }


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
    this, member = store.version(query.text("ref")), query.get("member")
    model = store.load(this)
    if member is not None and member not in model.bank:
        raise UnknownRefError(f"{this.ref} has no member {member!r}.", "Its page lists its bank.")
    model = model if member is None else model.bank[member]
    states = summaries.likeliest_states(model.machine, query.rows)
    yield {"version": this, "member": member, "states": states} | query.paged(
        model.machine.n_states
    )

    levels = map_levels(model.machine)
    legible = [k for k, level in enumerate(levels) if level.overflow(_LEGIBLE) == 1]
    yield {"model": model, "levels": levels, "first": max(legible, default=0)}


def diff(store: Store, query: Query) -> View:
    if not query.get("a") and not query.get("b"):
        yield {"diff": None}
        return
    a, b = (store.version(query.text(side)) for side in "ab")
    change = store.diff(a, b)
    total = max(map(len, (change.states, change.transitions, change.bank, change.limits)))
    yield {"diff": change, **query.paged(total)}

    for side, ref in ("before", a), ("after", b):
        groups = {state: k for k, one in enumerate(change.states) for state in getattr(one, side)}
        machine = store.load(ref).machine
        yield {side: (machine, machine_drawing(machine, groups, frame=(580, 640)))}


def state(store: Store, query: Query) -> View:
    """A state's lineage. One that the version no longer has is shown as it was last."""
    this = store.version(query.text("ref"))
    trace, branches = store.trace(this, query.number("id")), _branches(store, this.name)
    holder = _last_holder(store, this, trace, branches)
    machine = store.load(holder).machine
    facts = summaries.state_at(machine, machine.row(trace.state))
    data = {"version": this, "last_in": holder.ref, "state": facts, "trace": trace}
    yield data | query.paged(max(len(trace.ancestors), len(trace.descendants)))

    links = [(link, branches.related(link.number, this.number)) for link in trace.descendants]
    yield {
        "picture": machine_drawing(machine, {trace.state: 0}, max_states=12),
        "later": [link for link, related in links if related],
        "elsewhere": [link for link, related in links if not related],
        "standing": branches.standing,
    }


def _last_holder(store: Store, this: Version, trace: Trace, branches: Branches) -> Version:
    """This version, or else the one before the step on the way to it that ended the state."""
    for link in trace.descendants:
        if link.before == trace.state and link.number in branches.line(this.number):
            return store.version(f"{this.name}:{link.number}~1")
    return this


PAGES = version, machine, diff, state
