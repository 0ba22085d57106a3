"""The commands that score, sample and forecast."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Json, Overwrite, Ref, StoreAt
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.errors import DataError, OptionError
from pfsastore.formats.export.targets import new_file

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.model.model import Model

_GLANCE = 1000
_SYMBOL_COLUMNS = 8
_ALL_STEPS = 20


def score(
    ref: Ref,
    files: Files,
    reading: ReadOptions,
    store: StoreAt,
    sequences: Annotated[
        bool, Option("--sequences", help="Print the log2 probability of each sequence.")
    ] = False,
    surprisal: Annotated[
        bool, Option("--surprisal", help="Print the bits of each symbol.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure a model's loss on data, in bits a symbol.

    A model of a signal takes a signal. To give it symbols, such as those of sample, add
    --kind symbols.

    Example:
      pfsastore score pump today.csv
      pfsastore score orders events.csv --case order --column step --sequences
    """
    if sequences and surprisal:
        raise OptionError("--sequences and --surprisal do not go together.", "Give one of them.")
    model = store.load(ref)
    if reading.value_kind == "symbols":
        model = replace(model, symbolizer=None)
    data = inputs.read(files, reading, model)
    if reading.value_kind is None:
        _refuse_own_symbols(model, data)
    if surprisal and as_json:
        output.print_json({"ref": model.ref, "surprisal": model.surprisal(data)})
    elif surprisal:
        sys.stdout.writelines(f"{bits:z.6g}\n" for bits in model.surprisal(data))
    elif sequences:
        chances = model.log_prob(data).tolist()
        named = zip(data.case_ids or range(len(chances)), chances, strict=True)
        rows = [{"sequence": name, "log_prob": chance} for name, chance in named]
        output.records(rows, as_json, dict, "The data has no sequences.")
    else:
        loss, rate = model.log_loss(data), model.machine.entropy_rate
        line = f"{loss:.4f} bits a symbol under {model.ref}, whose entropy rate is {rate:.4f}."
        output.result({"ref": model.ref, "log_loss": loss, "entropy_rate": rate}, as_json, line)


def _refuse_own_symbols(model: Model, data: Dataset) -> None:
    """A symbolizer would take its own symbols for a signal, and the loss would mean nothing."""
    import numpy as np

    if model.symbolizer is None or data.values.ndim > 1 or data.values.dtype.kind not in "iuf":
        return
    own = np.arange(model.symbolizer.n_symbols)
    if np.isin(data.values[:_GLANCE], own).all() and np.isin(data.values, own).all():
        raise DataError(
            f"The values are all whole numbers from 0 to {own[-1]}, so they could be the model's "
            "symbols or a signal.",
            "Give --kind symbols or --kind signal.",
        )


def sample(
    ref: Ref,
    store: StoreAt,
    n: Annotated[int, Option("-n", help="How many symbols, or how many traces.")] = 100,
    seed: Annotated[int, Option(help="The same seed gives the same sample.")] = 0,
    path: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Draw symbols or traces from a model.

    They are written so that learn and score can read them.

    Example:
      pfsastore sample genome -n 1000 --seed 7
      pfsastore sample orders -n 50 -o made-up.txt
    """
    from contextlib import ExitStack, redirect_stdout

    from pfsastore.formats.export.samples import write_sample

    machine = store.load(ref).machine
    with ExitStack() as stack:
        if path is not None:
            draft = stack.enter_context(new_file(path, overwrite))
            file = stack.enter_context(draft.open("w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(file))
        drawn = machine.sample(n, seed)
        if as_json:
            output.print_json(drawn)
        else:
            write_sample(drawn, machine.alphabet, sys.stdout)


def forecast(
    ref: Ref,
    files: Files,
    reading: ReadOptions,
    store: StoreAt,
    horizon: Annotated[int, Option(help="How many steps ahead.")] = 10,
    backtest: Annotated[
        bool, Option("--backtest", help="Check the forecasts from every position of the data.")
    ] = False,
    paths: Annotated[
        int | None, Option(metavar="N", help="Print N random continuations instead.")
    ] = None,
    level: Annotated[float, Option(help="The probability within a value's interval.")] = 0.9,
    seed: Annotated[int, Option(help="The seed of the paths.")] = 0,
    as_json: Json = False,
) -> None:
    """Forecast what follows the data, or check a model's forecasts against it.

    Each step ahead gets the exact probability of each symbol. For a signal it also gets a value
    with an interval. A backtest shows persistence, which says that the last symbol repeats, beside
    the model, and the error of the values beside those of the naive and seasonal naive forecasts.

    Example:
      pfsastore forecast pump today.csv --horizon 20
      pfsastore forecast pump today.csv --horizon 100 --backtest
    """
    from pfsastore.model.encoding import in_channel_order

    if backtest and paths is not None:
        raise OptionError("--backtest and --paths do not go together.", "Give one of them.")
    model = store.load(ref)
    data = reading.read(files, model)
    for note in data.notes:
        output.tell(note)
    data = in_channel_order(model, data)
    if backtest:
        _backtest(model, data, horizon, as_json)
    elif paths is None:
        _forecast(model, data, horizon, level, as_json)
    elif as_json:
        drawn = model.sample_paths(data, horizon, paths, seed).tolist()
        output.print_json({"ref": model.ref, "paths": drawn})
    else:
        for path in model.sample_paths(data, horizon, paths, seed).tolist():
            output.say(" ".join(map(str, path)))


def _forecast(model: Model, data: Dataset, horizon: int, level: float, as_json: bool) -> None:
    from pfsastore.model.forecast.forecasting import Origin
    from pfsastore.model.forecast.value_forecasts import has_values

    alphabet, origin = model.machine.alphabet, Origin.after(model, data)
    chances = origin.forecast(horizon)
    likeliest = [alphabet[code] for code in chances.argmax(axis=1)]
    values = origin.values(horizon, level) if has_values(model) else None
    change: dict[str, Any] | None = None
    if origin.last >= 0 and model.mode != "jumps":
        stay = origin.next_change(None)
        change = {"symbol": stay.symbol, "median": stay.median, "mean": stay.mean}
    if as_json:
        found = {"alphabet": alphabet, "probabilities": chances, "likeliest": likeliest}
        output.print_json({"ref": model.ref, **found, "values": values, "next_change": change})
        return
    columns: dict[str, Any] = {"step": range(1, horizon + 1), "likeliest": likeliest}
    if len(alphabet) <= _SYMBOL_COLUMNS:
        columns |= {f"P({symbol!r})": chances[:, i] for i, symbol in enumerate(alphabet)}
    else:
        columns["probability"] = chances.max(axis=1)
    if values is not None:
        columns |= _for_each_channel(values, ("mean", "low", "high"), data)
    output.table(list(columns), zip(*columns.values(), strict=True))
    if change is not None and change["median"] is not None:
        output.say(
            f"The stay in {change['symbol']!r} ends at step {change['median']} (median); "
            f"the mean is {change['mean']:.1f}."
        )


def _for_each_channel(result: Any, names: Sequence[str], data: Dataset) -> dict[str, Any]:
    """A table's columns for these fields of a result, with a set for each of several channels."""
    fields = {name: field for name in names if (field := getattr(result, name)) is not None}
    if data.values.ndim == 1:
        return fields
    channels = enumerate(data.channels or range(data.values.shape[1]))
    return {f"{c} {name}": field[:, i] for i, c in channels for name, field in fields.items()}


def _backtest(model: Model, data: Dataset, horizon: int, as_json: bool) -> None:
    result = model.backtest(data, horizon)
    names = "accuracy", "persistence", "mean_accuracy", "mean_persistence", "observed_every"
    columns = {name: getattr(result, name) for name in names}
    if as_json:
        output.print_json({"ref": model.ref, **columns, **vars(result)})
        return
    columns |= _for_each_channel(result, ("error", "naive_error", "seasonal_error"), data)
    round_steps = {digit * 10**power for power in range(6) for digit in (1, 2, 5)}
    steps = [
        step
        for step in range(1, horizon + 1)
        if horizon <= _ALL_STEPS or step in round_steps or step == horizon
    ]
    output.table(
        ["step", *(name.replace("_", " ") for name in columns)],
        ([step, *(column[step - 1] for column in columns.values())] for step in steps),
    )


def classes(ref: Ref, store: StoreAt, as_json: Json = False) -> None:
    """Show how distinct the classes of a model's mixture of windows are.

    Each class has its share of the windows, its nearest other class, the Bhattacharyya distance to
    that, and a bound on the share of its windows that go to any other.

    Example:
      pfsastore classes heart
    """
    from pfsastore.symbolize.mixture import as_mixture

    rows = [row._asdict() for row in as_mixture(store.load(ref).symbolizer).distinctness()]
    output.records(rows, as_json, dict, "The model has no classes.")
