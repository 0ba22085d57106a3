"""The commands that change what names, aliases and tags mean, and those that keep a store."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pfsastore as ps
from pfsastore.cli.options.common import Argument, Option, succeeds_if, tags_of
from pfsastore.cli.options.reading import Reading
from pfsastore.cli.output import cell, say
from pfsastore.errors import OptionError
from pfsastore.text import counted

if TYPE_CHECKING:
    from pfsastore.store.values import Rollback

_target = Argument("target", "TARGET", "The other store's path or URL.")


def rollback(store: ps.Store, ref: str, at: str | None) -> object:
    """Move a model's head to another version.

    Nothing is deleted and no alias moves, so another rollback undoes it. Later work branches from
    the new head.

    Example:
      pfsastore rollback pump:7
      pfsastore rollback pump~1
    """
    done = store.rollback(ref, at)
    say(rolled_back(done), *filter(None, [done.head.caution]))
    for alias, number in done.aliases_left.items():
        say(f"{done.head.name}@{alias} still means {done.head.name}:{number}.")
    return done


def rolled_back(done: Rollback) -> str:
    head, size = done.head, counted(done.head.n_states, "state")
    if head.number == done.previous:
        return f"The head was already {head.ref} ({size})."
    return f"The head is now {head.ref} ({size}). It was {head.name}:{done.previous}."


def alias(store: ps.Store, ref: str, alias: str, at: str | None) -> object:
    """Point an alias at a version, moving it if need be.

    Example:
      pfsastore alias pump:7 prod
    """
    version = store.alias(ref, alias, at)
    say(f"{version.name}@{alias} now means {version.ref}.")
    return version


@Option("--data files FILE", "Held-out data. It can be repeated.", multiple=True, required=True)
@succeeds_if(bool)
def promote(store: ps.Store, ref: str, alias: str, reading: Reading, confidence: float) -> object:
    """Move an alias only to a version that predicts better.

    The version must save bits on data that neither it nor the alias's holder was trained on, with
    all of the gain's confidence interval above zero. Otherwise it exits with 1.

    Example:
      pfsastore promote pump prod --data today.csv
    """
    from pfsastore.store.registry.events import saves

    model = store.load(ref)
    done = store.promote(model, alias, reading.read(model), confidence)
    new, old = done.challenger, done.holder
    say(f"Against {old.ref}, {new.ref} {saves(done.gain, done.interval, confidence)}.")
    say(f"{new.name}@{alias} " + (f"now means {new.ref}." if done else f"still means {old.ref}."))
    return done


def unalias(store: ps.Store, name: str, alias: str) -> object:
    """Remove an alias.

    Example:
      pfsastore unalias pump prod
    """
    version = store.unalias(name, alias)
    say(f"Removed {version.name}@{alias}, which meant {version.ref}.")
    return version


@Argument("pairs", "[KEY=VALUE...]", "The tags to set.")
@Option("--remove KEY", "A tag to remove. It can be repeated.", multiple=True)
def tag(store: ps.Store, ref: str, pairs: list[str], remove: list[str]) -> object:
    """Set or remove tags on a version.

    Example:
      pfsastore tag pump:7 approved=yes site=north
      pfsastore tag pump:7 --remove approved
    """
    if not pairs and not remove:
        raise OptionError("No tag was given.", "Give KEY=VALUE, or --remove KEY.")
    version = store.tag(ref, dict.fromkeys(remove) | tags_of(pairs))
    say(f"{version.ref} has {cell(version.tags) or 'no tags'}.")
    return version


@Argument("text", "TEXT", "The note. An empty one removes it.")
def note(store: ps.Store, ref: str, text: str) -> object:
    """Replace the note on a version.

    Example:
      pfsastore note pump:7 "Checked against the March data"
    """
    version = store.note(ref, text)
    say(f"{version.ref} has {'the' if text else 'no'} note.")
    return version


def archive(store: ps.Store, name: str) -> object:
    """Hide a model from list and freeze it.

    It can still be loaded, and restore brings it back.

    Example:
      pfsastore archive orders
    """
    done = store.archive(name)
    say(f"{name} is archived.")
    return done


def restore(store: ps.Store, name: str) -> object:
    """Bring an archived model back.

    Example:
      pfsastore restore orders
    """
    done = store.restore(name)
    say(f"{name} is in use again.")
    return done


@Option("--confirm TEXT", "The name once more.")
@Option("--force", "Even if it ever had an alias.")
def purge(store: ps.Store, name: str, confirm: str | None, force: bool) -> object:
    """Delete all of a model's versions for good.

    Its history of events stays, and its version numbers are never used again.

    Example:
      pfsastore purge orders --confirm orders
    """
    event = store.purge(name, confirm=confirm, force=force)
    say(f"Deleted {counted(event.detail['versions'], 'version')} of {name}.")
    return event


@_target
def copy(store: ps.Store, name: str, target: str, confirm_purge: bool) -> object:
    """Copy a model with its whole history to another store.

    The digests stay the same. A repeat adds only what is new.

    Example:
      pfsastore copy pump backup.db
    """
    done = store.copy(name, target, confirm_purge=confirm_purge)
    added = f"{counted(done.versions, 'version')} and {counted(done.events, 'event')}"
    say(f"Copied {added} of {name}." if done.events else f"The target has all of {name} already.")
    return done


@_target
def backup(store: ps.Store, target: str, confirm_purge: bool) -> object:
    """Copy every model, as they all were at one moment, to another store.

    Others can go on writing. The target takes all or nothing, and a repeat adds only what is new.

    Example:
      pfsastore backup backup.db
    """
    done = store.backup(target, confirm_purge=confirm_purge)
    versions, events = sum(one.versions for one in done), sum(one.events for one in done)
    added = f"{counted(versions, 'version')} and {counted(events, 'event')}"
    say(f"Backed up {counted(len(done), 'name')}, adding {added}.")
    return done


def upgrade(store: ps.Store) -> object:
    """Bring a store's format up to date, or create the store.

    Example:
      pfsastore upgrade --store team.db
    """
    before, after = store.upgrade()
    say(f"{store.url} {'was already' if before == after else 'is now'} in format {after}.")
    return {"before": before, "after": after}
