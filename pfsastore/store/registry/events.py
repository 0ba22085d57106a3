"""The chained log of every change to a name, and the state that it adds up to."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pfsastore.store.db import Session, fields
from pfsastore.store.values import Event

ACTIONS = ("save", "rollback", "alias", "unalias", "tag", "note", "archive", "restore", "purge")


@dataclass
class Registry:
    """What the events say that a name should hold."""

    head: int | None = None
    last_number: int = 0
    archived: bool = False
    saves: dict[int, tuple[int, str]] = field(default_factory=dict)
    """For each save since any purge: its first number, with its last and that one's digest."""
    aliases: dict[str, int] = field(default_factory=dict)
    tags: dict[int, dict[str, str]] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)

    def holds(self, number: int) -> bool:
        return bool(self.saves) and next(iter(self.saves)) <= number <= self.last_number

    def after(self, action: str, number: Any, detail: Mapping[str, Any]) -> "Registry":
        """Apply an event. One that could not have happened raises a ValueError or KeyError."""
        if action == "save":
            if not self.last_number + 1 == detail["first"] <= number:
                raise ValueError("it does not take the next numbers")
            self.saves[detail["first"]] = number, detail["digest"]
            self.head = self.last_number = number
        elif action == "purge":
            return Registry(last_number=self.last_number)
        elif action in ("archive", "restore"):
            self.archived = action == "archive"
        elif not self.holds(number):
            raise ValueError("it names no version")
        elif action == "rollback":
            self.head = number
        elif action in ("alias", "unalias"):
            _set(self.aliases, detail["alias"], number if action == "alias" else None)
        elif action == "tag":
            for key, value in detail["tags"].items():
                _set(self.tags.setdefault(number, {}), key, value)
        elif action == "note":
            _set(self.notes, number, detail["note"])
        else:
            raise ValueError("its action is unknown")
        return self


def _set(mapping: dict[Any, Any], key: Any, value: Any) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def registries(session: Session, until: str, model: int | None = None) -> dict[int, Registry]:
    """The registry of each model, or of one, at the stamp `until`."""
    sql = f"""
        SELECT model_id, action, number, detail FROM pfsa_events
        WHERE time <= :until {"AND model_id = :model" if model else ""} ORDER BY model_id, sequence
    """
    found: dict[int, Registry] = defaultdict(Registry)
    for owner, action, number, detail in session.bulk(sql, until=until, model=model):
        found[owner] = found[owner].after(action, number, fields.decode(detail))
    return found


def as_event(name: str, *row: Any) -> Event:
    sequence, time, author, action, number, detail, digest = row
    facts = json.loads(detail)
    summary = _summary(action, number, facts)
    when = datetime.fromisoformat(time)
    return Event(name, sequence, when, author, action, number, facts, summary, digest)


def _summary(action: str, number: int | None, detail: dict[str, Any]) -> str:
    match action:
        case "save" if detail["first"] == number:
            return f"saved version {number}"
        case "save":
            return f"saved versions {detail['first']} to {number}"
        case "rollback":
            return f"moved the head from version {detail['from']} to {number}"
        case "alias" if "evidence" in detail:
            moved = f"promoted version {number} over {detail['from']} to @{detail['alias']}"
            test = (detail["evidence"][name] for name in ("gain", "interval", "confidence"))
            return f"{moved}: it {saves(*test)}"
        case "alias" if detail["from"] is not None:
            return f"moved @{detail['alias']} from version {detail['from']} to {number}"
        case "alias":
            return f"set @{detail['alias']} on version {number}"
        case "unalias":
            return f"removed @{detail['alias']} from version {number}"
        case "tag":
            changes = [f"no {k}" if v is None else f"{k}={v}" for k, v in detail["tags"].items()]
            return f"tagged version {number}: {', '.join(changes)}"
        case "note" if detail["note"] is None:
            return f"removed the note of version {number}"
        case "note":
            return f"noted on version {number}: {detail['note']}"
        case "purge":
            return f"purged {detail['versions']:,} versions"
    return f"{action}d the model"


def saves(gain: float, interval: Sequence[float], confidence: float) -> str:
    """A promotion's evidence in words."""
    low, high = interval
    return (
        f"saves {gain:.3g} bits a symbol ({100 * confidence:g}% interval {low:.3g} to {high:.3g})"
    )
