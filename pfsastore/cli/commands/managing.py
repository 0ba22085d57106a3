"""The commands that change what names, aliases and tags mean, and those that keep a store."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Json, Name, Ref, StoreAt, StoreOptions, tags_of
from pfsastore.cli.options.data_options import ReadOptions
from pfsastore.errors import OptionError
from pfsastore.text import counted

if TYPE_CHECKING:
    from pfsastore.store.values import Rollback

Alias = Annotated[str, Argument(metavar="ALIAS", help="A word such as prod.")]

Target = Annotated[str, Argument(metavar="TARGET", help="The other store's path or URL.")]
ConfirmPurge = Annotated[
    bool, Option("--confirm-purge", help="Copy a purge that deletes versions in the target.")
]


def rollback(ref: Ref, store: StoreAt, as_json: Json = False) -> None:
    """Move a model's head to another version.

    Nothing is deleted and no alias moves, so another rollback undoes it. Later work branches from
    the new head.

    Example:
      pfsastore rollback pump:7
      pfsastore rollback pump~1
    """
    with store.open() as opened:
        done = opened.rollback(ref, store.at)
    output.result(done, as_json, *rolled_back(done))


def rolled_back(done: Rollback) -> list[str]:
    head, size = done.head, counted(done.head.n_states, "state")
    if head.number == done.previous:
        moved = f"The head was already {head.ref} ({size})."
    else:
        moved = f"The head is now {head.ref} ({size}). It was {head.name}:{done.previous}."
    left = done.aliases_left.items()
    cautions = [head.caution] if head.caution else []
    return [
        moved,
        *cautions,
        *(f"{head.name}@{alias} still means {head.name}:{n}." for alias, n in left),
    ]


def alias(ref: Ref, alias: Alias, store: StoreAt, as_json: Json = False) -> None:
    """Point an alias at a version, moving it if need be.

    Example:
      pfsastore alias pump:7 prod
    """
    with store.open() as opened:
        version = opened.alias(ref, alias, store.at)
    output.result(version, as_json, f"{version.name}@{alias} now means {version.ref}.")


def promote(
    ref: Ref,
    alias: Alias,
    files: Annotated[
        list[Path], Option("--data", metavar="FILE", help="Held-out data. It can be repeated.")
    ],
    reading: ReadOptions,
    store: StoreOptions,
    confidence: Annotated[float, Option(help="The level of the gain's interval.")] = 0.95,
    as_json: Json = False,
) -> None:
    """Move an alias only to a version that predicts better.

    The version must save bits on data that neither it nor the alias's holder was trained on, with
    all of the gain's confidence interval above zero. Otherwise it exits with 1.

    Example:
      pfsastore promote pump prod --data today.csv
    """
    from pfsastore.store.registry.events import saves

    with store.open() as opened:
        model = opened.load(ref)
        done = opened.promote(model, alias, inputs.read(files, reading, model), confidence)
    new, old = done.challenger, done.holder
    outcome = f"now means {new.ref}" if done else f"still means {old.ref}"
    evidence = f"Against {old.ref}, {new.ref} {saves(done.gain, done.interval, confidence)}."
    output.result(done, as_json, evidence, f"{new.name}@{alias} {outcome}.")
    if not done:
        raise Exit(1)


def unalias(name: Name, alias: Alias, store: StoreOptions, as_json: Json = False) -> None:
    """Remove an alias.

    Example:
      pfsastore unalias pump prod
    """
    with store.open() as opened:
        version = opened.unalias(name, alias)
    output.result(version, as_json, f"Removed {version.name}@{alias}, which meant {version.ref}.")


def tag(
    ref: Ref,
    store: StoreOptions,
    pairs: Annotated[
        list[str] | None, Argument(metavar="KEY=VALUE...", help="The tags to set.")
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="KEY", help="A tag to remove. It can be repeated.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Set or remove tags on a version.

    Example:
      pfsastore tag pump:7 approved=yes site=north
      pfsastore tag pump:7 --remove approved
    """
    if not pairs and not remove:
        raise OptionError("No tag was given.", "Give KEY=VALUE, or --remove KEY.")
    with store.open() as opened:
        version = opened.tag(ref, dict.fromkeys(remove or ()) | tags_of(pairs))
    output.result(version, as_json, f"{version.ref} has {output.cell(version.tags) or 'no tags'}.")


def note(
    ref: Ref,
    text: Annotated[str, Argument(metavar="TEXT", help="The note. An empty one removes it.")],
    store: StoreOptions,
    as_json: Json = False,
) -> None:
    """Replace the note on a version.

    Example:
      pfsastore note pump:7 "Checked against the March data"
    """
    with store.open() as opened:
        version = opened.note(ref, text)
    output.result(version, as_json, f"{version.ref} has {'the' if text else 'no'} note.")


def archive(name: Name, store: StoreOptions, as_json: Json = False) -> None:
    """Hide a model from list and freeze it.

    It can still be loaded, and restore brings it back.

    Example:
      pfsastore archive orders
    """
    with store.open() as opened:
        output.result(opened.archive(name), as_json, f"{name} is archived.")


def restore(name: Name, store: StoreOptions, as_json: Json = False) -> None:
    """Bring an archived model back.

    Example:
      pfsastore restore orders
    """
    with store.open() as opened:
        output.result(opened.restore(name), as_json, f"{name} is in use again.")


def purge(
    name: Name,
    store: StoreOptions,
    confirm: Annotated[str | None, Option(metavar="TEXT", help="The name once more.")] = None,
    force: Annotated[bool, Option("--force", help="Even if it ever had an alias.")] = False,
    as_json: Json = False,
) -> None:
    """Delete all of a model's versions for good.

    Its history of events stays, and its version numbers are never used again.

    Example:
      pfsastore purge orders --confirm orders
    """
    with store.open() as opened:
        event = opened.purge(name, confirm=confirm, force=force)
    deleted = counted(event.detail["versions"], "version")
    output.result(event, as_json, f"Deleted {deleted} of {name}.")


def copy(
    name: Name,
    target: Target,
    store: StoreOptions,
    confirm_purge: ConfirmPurge = False,
    as_json: Json = False,
) -> None:
    """Copy a model with its whole history to another store.

    The digests stay the same. A repeat adds only what is new.

    Example:
      pfsastore copy pump backup.db
    """
    with store.open() as opened:
        done = opened.copy(name, target, confirm_purge=confirm_purge)
    added = f"{counted(done.versions, 'version')} and {counted(done.events, 'event')}"
    line = f"Copied {added} of {name}." if done.events else f"The target has all of {name} already."
    output.result(done, as_json, line)


def backup(
    target: Target, store: StoreOptions, confirm_purge: ConfirmPurge = False, as_json: Json = False
) -> None:
    """Copy every model, as they all were at one moment, to another store.

    Others can go on writing. The target takes all or nothing, and a repeat adds only what is new.

    Example:
      pfsastore backup backup.db
    """
    with store.open() as opened:
        done = opened.backup(target, confirm_purge=confirm_purge)
    versions, events = sum(one.versions for one in done), sum(one.events for one in done)
    added = f"{counted(versions, 'version')} and {counted(events, 'event')}"
    output.result(done, as_json, f"Backed up {counted(len(done), 'name')}, adding {added}.")


def upgrade(store: StoreOptions, as_json: Json = False) -> None:
    """Bring a store's format up to date, or create the store.

    Example:
      pfsastore upgrade --store team.db
    """
    with store.open() as opened:
        before, after = opened.upgrade()
    done = "was already" if before == after else "is now"
    line = f"{opened.url} {done} in format {after}."
    output.result({"before": before, "after": after}, as_json, line)
