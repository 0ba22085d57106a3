"""The commands that make a run and save it."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import pfsastore as ps
from pfsastore import progress
from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import ByLabel, Data, Json, Ref, State, StoreOptions, state_of
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.cli.options.groups import OptionGroup
from pfsastore.cli.options.save_options import ContinueOptions, SaveOptions
from pfsastore.cli.options.symbolizer_options import SymbolizerOptions
from pfsastore.learning.methods.catalog import METHODS
from pfsastore.text import counted


def _option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Method")


Eta = Annotated[float | None, _option(help="No merge may take the distance d this far.")]
MaxStates = Annotated[int | None, _option(help="Merge down to this many states.")]


class MethodOptions(OptionGroup):
    """Each is a keyword of `ps.learn`, which knows the defaults and which method takes which."""

    max_states: MaxStates = None
    eta: Eta = None
    max_depth: Annotated[int | None, _option(help="The longest past to look at.")] = None
    depth: Annotated[int | None, _option(help="fixed: the length of the words.")] = None
    split_states: Annotated[int | None, _option(help="dmarkov: split up to this many states.")] = (
        None
    )
    min_gain: Annotated[float | None, _option(help="dmarkov: the bits a split must gain.")] = None
    max_stay: Annotated[int | None, _option(help="dwell, runs: pool longer stays.")] = None
    memory: Annotated[int | None, _option(help="runs: how many earlier stays to recall.")] = None
    min_count: Annotated[int | None, _option(help="runs: how often a past must occur.")] = None


def learn(
    files: Files,
    *,
    name: Annotated[str, Option(metavar="TEXT", help="The name to save it under.")],
    traces: Annotated[
        bool, Option("--traces", help="Each sequence has a start and an end.")
    ] = False,
    alphabet: Annotated[
        str | None, Option(metavar="A,B", help="The data is symbols, and these are all of them.")
    ] = None,
    like: Annotated[
        str | None,
        Option(metavar="REF", help="Use this model's symbols, method, options and seed."),
    ] = None,
    method: Annotated[
        str | None,
        _option(
            "--method", "-m", metavar="NAME", help=f"{', '.join(METHODS)}. The default is auto."
        ),
    ] = None,
    options: MethodOptions,
    bank: Annotated[
        bool | None,
        _option("--bank/--no-bank", help="Learn a signal's bank too: yes, with default symbols."),
    ] = None,
    seed: Annotated[
        int | None, _option(help="The seed of anything random: 0, or that of --like.")
    ] = None,
    reading: ReadOptions,
    symbols: SymbolizerOptions,
    saving: SaveOptions,
) -> None:
    """Learn a model from files, and store every step.

    Several files are several sequences. Under a name that exists, the run is a new root and its
    result the new head; the earlier versions stay.

    Example:
      pfsastore learn genome.fa --name genome
      pfsastore learn pump.csv --column flow -k 4 --name pump --tag site=north
      pfsastore learn events.csv --case order --column step --name orders
      pfsastore learn pump.csv --name pump -m dmarkov --max-depth 8 --eta 0.008
    """
    model = None if like is None else saving.load(like)
    if seed is None:
        seed = (model and model.provenance.seed) or 0
    data = inputs.read(files, reading, model, traces)
    symbolizer = symbols.build(data, method or (model.provenance.method if model else None), seed)
    with progress.task("Learning"):
        run = ps.learn(
            data,
            method,
            symbolizer=symbolizer,
            alphabet=None
            if alphabet is None
            else _alphabet(alphabet, data.values.dtype.kind in "iuf"),
            traces=traces or None,
            like=model,
            bank=bank,
            seed=seed,
            **vars(options),
        )
    saving.save(name, run)


def _fields(text: str) -> list[str]:
    """One row of CSV."""
    return next(csv.reader([text.replace("\n", ",")], skipinitialspace=True), [])


def _alphabet(text: str, numbers: bool) -> list[int | str]:
    """Its whole numbers are numbers if the data's are."""
    names = _fields(text)
    return [int(s) if numbers and s.removeprefix("-").isdecimal() else s for s in names]


def update(
    ref: Ref,
    files: Files,
    reading: ReadOptions,
    saving: ContinueOptions,
    new_classes: Annotated[
        bool, _option("--new-classes", help="Add classes and states for windows that fit none.")
    ] = False,
) -> None:
    """Add new data to a model's counts, as one new version.

    The states stay as they are, and the old data is not needed. Several updates of one name can run
    at once, and all their data is kept.

    Example:
      pfsastore update pump today.csv --key day-2
    """
    model = saving.load(ref)
    data = inputs.read(files, reading, model)
    if ref == saving.name_for(model) and model.from_head and not saving.branch:
        saving.update_head(ref, data, new_classes)
    else:
        saving.continue_from(model, ps.update(model, data, new_classes=new_classes))


def reduce(
    ref: Ref,
    *,
    eta: Eta = None,
    max_states: MaxStates = None,
    method: Annotated[
        str | None, _option("--method", "-m", metavar="NAME", help="Merge by this method's rule.")
    ] = None,
    keep_apart: Annotated[
        list[str] | None,
        _option(metavar="A,B", help="States that must not merge. It can be repeated."),
    ] = None,
    by_label: ByLabel = False,
    files: Data = None,
    reading: ReadOptions,
    saving: ContinueOptions,
) -> None:
    """Make a model smaller by merging states.

    The distance d is measured against --data, or without it against the model. With neither --eta
    nor --max-states, only merges that pay for themselves are taken.

    Example:
      pfsastore reduce pump --eta 0.01
      pfsastore reduce pump:7 --max-states 4 --data pump.csv
      pfsastore reduce pump --max-states 4 --keep-apart 3,5
    """
    with saving.store.open() as store:
        model, history = store.load(ref), store.load_run(ref) if max_states else None
    given = history if history and history.model.ref == model.ref else model
    data = inputs.read_if_given(files, reading, model)
    groups = [[state_of(state, by_label) for state in _fields(text)] for text in keep_apart or ()]
    run = ps.reduce(given, eta, data, max_states=max_states, method=method, keep_apart=groups)
    saving.continue_from(model, run)


def merge(
    ref: Ref,
    a: State,
    b: State,
    *,
    by_label: ByLabel = False,
    files: Data = None,
    reading: ReadOptions,
    saving: ContinueOptions,
) -> None:
    """Merge two states, and those that this forces.

    Example:
      pfsastore merge pump 3 5
      pfsastore merge genome AC GC
    """
    model = saving.load(ref)
    data = inputs.read_if_given(files, reading, model)
    saving.continue_from(model, ps.merge(model, state_of(a, by_label), state_of(b, by_label), data))


def split(
    ref: Ref,
    state: State,
    files: Files,
    *,
    by_label: ByLabel = False,
    reading: ReadOptions,
    saving: ContinueOptions,
) -> None:
    """Split a state by the symbol before its context.

    The state must be a single context, not a merged one. If the files are not the model's own
    data, the model is first counted on them afresh.

    Example:
      pfsastore split genome:2 GC genome.fa
    """
    model = saving.load(ref)
    data = inputs.read(files, reading, model)
    saving.continue_from(model, ps.split(model, state_of(state, by_label), data))


def revert(
    ref: Ref,
    *,
    files: Data = None,
    reading: ReadOptions,
    note: Annotated[str | None, Option(metavar="TEXT", help="A note on the result.")] = None,
    store: StoreOptions,
    as_json: Json = False,
) -> None:
    """Undo one merge or split at the head, and keep the later steps.

    The result is a new version, which says what else had to go. If data was added since the step,
    give its files with --data; they are read as they were then, unless options say otherwise.

    Example:
      pfsastore revert pump:12
      pfsastore revert pump:12 --data today.csv --note "two modes, not one"
    """
    with store.open() as opened:
        as_then = reading == ReadOptions() and Path("-") not in (files or ())
        data = files if as_then else inputs.read_if_given(files, reading, opened.load(ref))
        head = opened.revert(ref, data, note=note)
    size = counted(head.n_states, "state")
    output.result(head, as_json, f"The head is now {head.ref} ({size}). It {head.reason}.")
