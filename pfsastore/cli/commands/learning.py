"""The commands that make a run and save it."""

from __future__ import annotations

import csv
from functools import partial
from typing import Any

import pfsastore as ps
from pfsastore import progress
from pfsastore.cli import output
from pfsastore.cli.options.common import Option, State, state_of
from pfsastore.cli.options.reading import Reading, optional_data
from pfsastore.cli.options.saving import Continuing, Saving
from pfsastore.cli.options.symbols import Symbols
from pfsastore.text import counted

METHODS = "auto", "dmarkov", "tree", "fixed", "causal", "jump", "dwell", "runs"
_option = partial(Option, section="Method")
_max_states = _option("--max-states N", "Merge down to this many states.")
_eta = _option("--eta X", "No merge may take the distance d this far.")


@Option("--name TEXT", "The name to save it under.", required=True)
@Option("--traces", "Each sequence has a start and an end.", default=None)
@Option("--alphabet A,B", "The data is symbols, and these are all of them.")
@Option("--like REF", "Use this model's symbols, method, options and seed.")
@_option("--method -m NAME", f"{', '.join(METHODS)}. The default is auto.")
@_option("--seed N", "The seed of anything random: 0, or that of --like.")
@_max_states
@_eta
@_option("--max-depth N", "The longest past to look at.")
@_option("--depth N", "fixed: the length of the words.")
@_option("--split-states N", "dmarkov: split up to this many states.")
@_option("--min-gain X", "dmarkov: the bits a split must gain.")
@_option("--max-stay N", "dwell, runs: pool longer stays.")
@_option("--memory N", "runs: how many earlier stays to recall.")
@_option("--min-count N", "runs: how often a past must occur.")
@_option("--bank/--no-bank", "Learn a signal's bank too: yes, with default symbols.", default=None)
def learn(
    reading: Reading,
    name: str,
    alphabet: str | None,
    like: str | None,
    method: str | None,
    seed: int | None,
    symbols: Symbols,
    saving: Saving,
    store: ps.Store,
    **options: Any,
) -> object:
    """Learn a model from files, and store every step.

    Several files are several sequences. Under a name that exists, the run is a new root and its
    result the new head; the earlier versions stay.

    Example:
      pfsastore learn genome.fa --name genome
      pfsastore learn pump.csv --column flow -k 4 --name pump --tag site=north
      pfsastore learn events.csv --case order --column step --name orders
      pfsastore learn pump.csv --name pump -m dmarkov --max-depth 8 --eta 0.008
    """
    model = None if like is None else store.load(like)
    if seed is None:
        seed = (model and model.provenance.seed) or 0
    data = reading.read(model, bool(options["traces"]))
    symbolizer = symbols.build(data, method or (model.provenance.method if model else None), seed)
    if alphabet is not None:
        options["alphabet"] = _alphabet(alphabet, data.values.dtype.kind in "iuf")
    with progress.task("Learning"):
        run = ps.learn(data, method, symbolizer=symbolizer, like=model, seed=seed, **options)
    return saving.save(name, run)


def _fields(text: str) -> list[str]:
    """One row of CSV."""
    return next(csv.reader([text.replace("\n", ",")], skipinitialspace=True), [])


def _alphabet(text: str, numbers: bool) -> list[int | str]:
    """Its whole numbers are numbers if the data's are."""
    names = _fields(text)
    return [int(s) if numbers and s.removeprefix("-").isdecimal() else s for s in names]


@_option("--new-classes", "Add classes and states for windows that fit none.")
def update(
    ref: str, reading: Reading, saving: Saving, continuing: Continuing, new_classes: bool
) -> object:
    """Add new data to a model's counts, as one new version.

    The states stay as they are, and the old data is not needed. Several updates of one name can run
    at once, and all their data is kept.

    Example:
      pfsastore update pump today.csv --key day-2
    """
    model = continuing.model
    data = reading.read(model)
    if ref == continuing.name and model.from_head and not continuing.branch:
        return saving.update(ref, data, new_classes)
    return continuing.save(ps.update(model, data, new_classes=new_classes))


@_eta
@_max_states
@_option("--method -m NAME", "Merge by this method's rule.")
@_option("--keep-apart A,B", "States that must not merge. It can be repeated.", multiple=True)
@optional_data
def reduce(
    continuing: Continuing, keep_apart: list[str], by_label: bool, reading: Reading, **options: Any
) -> object:
    """Make a model smaller by merging states.

    The distance d is measured against --data, or without it against the model. With neither --eta
    nor --max-states, only merges that pay for themselves are taken.

    Example:
      pfsastore reduce pump --eta 0.01
      pfsastore reduce pump:7 --max-states 4 --data pump.csv
      pfsastore reduce pump --max-states 4 --keep-apart 3,5
    """
    model = continuing.model
    start = continuing.with_run() if options["max_states"] else model
    groups = [[state_of(state, by_label) for state in _fields(text)] for text in keep_apart]
    given = reading.if_given(model)
    return continuing.save(ps.reduce(start, data=given, keep_apart=groups, **options))


@optional_data
def merge(continuing: Continuing, state: State, other: State, reading: Reading) -> object:
    """Merge two states, and those that this forces.

    Example:
      pfsastore merge pump 3 5
      pfsastore merge genome AC GC
    """
    model = continuing.model
    return continuing.save(ps.merge(model, state, other, reading.if_given(model)))


def split(continuing: Continuing, state: State, reading: Reading) -> object:
    """Split a state by the symbol before its context.

    The state must be a single context, not a merged one. If the files are not the model's own
    data, the model is first counted on them afresh.

    Example:
      pfsastore split genome:2 GC genome.fa
    """
    model = continuing.model
    return continuing.save(ps.split(model, state, reading.read(model)))


@Option("--note TEXT", "A note on the result.")
@optional_data
def revert(store: ps.Store, ref: str, reading: Reading, note: str | None) -> object:
    """Undo one merge or split at the head, and keep the later steps.

    The result is a new version, which says what else had to go. If data was added since the step,
    give its files with --data; they are read as they were then, unless options say otherwise.

    Example:
      pfsastore revert pump:12
      pfsastore revert pump:12 --data today.csv --note "two modes, not one"
    """
    head = store.revert(ref, reading.as_recorded(store.load(ref)), note=note)
    size = counted(head.n_states, "state")
    output.say(f"The head is now {head.ref} ({size}). It {head.reason}.")
    return head
