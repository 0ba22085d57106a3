"""What the store returns. Database rows never leave the store: callers get these frozen values."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from pfsastore.display import Displayed
from pfsastore.errors import StoreError
from pfsastore.model.provenance import Piece, Provenance
from pfsastore.text import counted
from pfsastore.version import VERSION


class NoStoreError(StoreError):
    """Nothing has been saved at this address yet."""


class UnknownRefError(StoreError):
    """The store has no such name, version, alias or state."""


class ConflictError(StoreError):
    """The name has changed in a way that this change would undo. Nothing was stored."""


class DamagedError(StoreError):
    """Stored rows are not what the store wrote. The message says where."""


class FilterError(StoreError):
    """A filter or an ordering cannot be read. `position` counts characters from 0."""

    position: int = 0


class Value:
    def to_dict(self: Any) -> dict[str, Any]:
        """The fields as JSON values, with times in ISO 8601."""
        return asdict(self, dict_factory=_plain)


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: v.isoformat() if isinstance(v, datetime) else v for name, v in fields}


@dataclass(frozen=True)
class Version(Value):
    """A stored step."""

    ref: str
    name: str
    number: int
    parent: int | None
    step: int
    """Its place in its run: `store.load_run(ref).steps[step]`."""
    op: str
    reason: str
    facts: Mapping[str, Any]
    n_states: int
    n_symbols: int
    entropy_rate: float
    cost: float | None
    """The change in entropy rate from its parent, in bits a symbol. None for a root."""
    distance: float | None
    against: str | None
    digest: str
    tags: Mapping[str, str]
    aliases: tuple[str, ...]
    note: str | None
    is_head: bool
    archived: bool
    mode: str
    author: str
    created: datetime
    provenance: Provenance = field(compare=False)
    data_share: float = 1.0
    """The share of its data's counts that it holds. See `partial`."""

    @property
    def partial(self) -> bool:
        """Whether it holds only part of its run's data, as some versions of format 1 do, and
        those that continue from them."""
        return self.data_share < 1

    @property
    def caution(self) -> str | None:
        """What to tell whoever looks at a partial or estimated version, or puts it to use."""
        if not self.partial:
            estimated = self.provenance.details.get("estimated")
            return f"The counts of {self.ref} are partly estimates." if estimated else None
        percent = math.floor(1000 * self.data_share) / 10
        return (
            f"{self.ref} holds only part of its run's data ({percent:g}%), "
            "so it may predict far worse than its entropy rate says."
        )

    @property
    def method(self) -> str:
        return self.provenance.method

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return (
            f"<Version {self.ref}: {self.op}, {self.n_states:,} states, "
            f"{self.entropy_rate:.4f} bits a symbol>"
        )


def well_formed(version: Version) -> bool:
    """Whether the fields of a version have their types. SQLite lets any column hold anything."""
    made = version.provenance
    return (
        all(isinstance(n, int) for n in (version.number, version.step, version.n_states))
        and isinstance(version.parent, int | None)
        and all(
            isinstance(x, float) and math.isfinite(x)
            for x in (version.entropy_rate, version.distance or 0.0)
        )
        and all(isinstance(text, str) for text in (version.op, version.reason, version.note or ""))
        and all(isinstance(part, dict) for part in (version.facts, made.options, made.details))
    )


class Versions(list[Version], Displayed):
    """A list that a notebook shows as a table."""


@dataclass(frozen=True)
class SavedRun(Value):
    """One save, which made the versions `first` to `last`."""

    name: str
    first: int
    last: int
    base: int | None
    """The version that it continues, or None for a root."""
    key: str | None
    stop_reason: str
    result: Version
    """Its last version, which has its author, time, note and provenance."""


@dataclass(frozen=True)
class Event(Value):
    """One change to a name."""

    name: str
    sequence: int
    time: datetime
    author: str
    action: str
    """save, rollback, alias, unalias, tag, note, archive, restore or purge."""
    number: int | None
    """The version concerned, if there is one."""
    detail: Mapping[str, Any]
    summary: str
    digest: str


@dataclass(frozen=True)
class Rollback(Value):
    head: Version
    previous: int
    """The number of the head before."""
    aliases_left: Mapping[str, int]
    """The aliases that point at later versions than the new head. They were not moved."""


@dataclass(frozen=True)
class Promotion(Value):
    """The test of a challenger against an alias's holder. It is true if the alias moved."""

    promoted: bool
    gain: float
    """The bits a symbol that the challenger saves on the data."""
    interval: tuple[float, float]
    """The gain's confidence interval. The alias moves if all of it is above zero."""
    confidence: float
    symbols: int
    challenger: Version
    holder: Version

    def __bool__(self) -> bool:
        return self.promoted


@dataclass(frozen=True)
class Reproduction(Value):
    """What came of redoing the runs behind a version. It is true if all came out the same."""

    ref: str
    ok: bool
    runs: int = 0
    steps: int = 0
    """With `runs`, how many were redone and agree, before any run that does not."""
    differs: str | None = None
    """The ref of the first version that could not be made again. `problem` says why."""
    problem: str | None = None
    missing: tuple[Piece, ...] = ()
    """The data that is needed and was not given. If there is any, nothing was redone."""
    other_versions: tuple[str, ...] = ()
    """The versions of pfsastore, other than this one, that made any of the runs."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.ok:
            done = f"{counted(self.steps, 'step')} in {counted(self.runs, 'run')}"
            outcome = f"{self.ref} is reproduced: {done}."
        elif self.missing:
            outcome = f"{self.ref} needs data that was not given: "
            outcome += "; ".join(map(str, self.missing)) + "."
        else:
            outcome = f"{self.ref} is not reproduced. At {self.differs}, {self.problem}."
        if self.other_versions:
            others = " and ".join(self.other_versions)
            outcome += f" It was made with pfsastore {others}, and this is {VERSION}."
        return outcome


@dataclass(frozen=True)
class Link(Value):
    """In version `number`, the state `before` became `after`, which is None if it was pruned."""

    number: int
    op: str
    before: int
    before_label: str
    after: int | None
    after_label: str | None


@dataclass(frozen=True)
class Trace(Value):
    """Where a state came from, and what became of it on every branch. Links are oldest first."""

    name: str
    state: int
    label: str
    born: int
    """The number of the version that made it."""
    ancestors: tuple[Link, ...]
    descendants: tuple[Link, ...]


@dataclass(frozen=True)
class Match(Value):
    version: Version
    score: float
    """The metric d for `nearest`, and bits a symbol for `explain`. Less is better."""


@dataclass(frozen=True)
class Copied(Value):
    """What a copy added to its target."""

    name: str
    versions: int
    events: int
    head: Version | None
    """The target's head, or None if the name was purged."""


@dataclass(frozen=True)
class Problem(Value):
    """What `verify` found. `number` is the first bad version of a run, where one is to blame."""

    name: str | None
    number: int | None
    message: str
    versions: tuple[int, ...] = ()
    """All the versions of that run that are bad or missing."""

    def __str__(self) -> str:
        where = self.name if self.number is None else f"{self.name}:{self.number}"
        line = f"{where}: {self.message}" if where else self.message
        if len(self.versions) > 1:
            line += f" ({len(self.versions):,} versions are bad, the last {self.versions[-1]})"
        return line


@dataclass(frozen=True)
class Audit(Value):
    """A name's verdict, with the versions and events that can still be read, oldest first."""

    name: str
    problems: list[Problem]
    bad: dict[int, str]
    """The number of each version that is damaged or missing, with the problem of its run."""
    versions: list[Version]
    events: list[Event]
