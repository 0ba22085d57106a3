"""The commands that score, sample and forecast."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import pfsastore as ps
from pfsastore.cli import bars, output
from pfsastore.cli.options.common import Option, exclusive
from pfsastore.cli.options.reading import Reading
from pfsastore.errors import DataError
from pfsastore.formats.export.targets import new_file

_GLANCE = 1000  # values, among which a signal nearly always has one that is no symbol
_SYMBOL_COLUMNS = 8  # what a terminal's width holds
_ALL_STEPS = 20  # a longer backtest is printed at round steps only


@Option("--sequences", "Print the log2 probability of each sequence.")
@Option("--surprisal", "Print the bits of each symbol.")
def score(
    model: ps.Model, reading: Reading, sequences: bool, surprisal: bool, as_json: bool
) -> object:
    """Measure a model's loss on data, in bits a symbol.

    A model of a signal takes a signal. To give it symbols, such as those of sample, add
    --kind symbols.

    Example:
      pfsastore score pump today.csv
      pfsastore score orders events.csv --case order --column step --sequences
    """
    exclusive({"--sequences": sequences, "--surprisal": surprisal})
    if reading.given.get("kind") == "symbols":
        model = replace(model, symbolizer=None)
    data = reading.read(model)
    if "kind" not in reading.given:
        _refuse_own_symbols(model, data)
    if surprisal:
        bits = model.surprisal(data)
        with bars.hidden():
            sys.stdout.writelines(() if as_json else map("{:z.6g}\n".format, bits))
        return {"ref": model.ref, "surprisal": bits}
    if sequences:
        chances = model.log_prob(data).tolist()
        rows = list(zip(data.case_ids or range(len(chances)), chances, strict=True))
        output.table(["sequence", "log_prob"], rows, "The data has no sequences.")
        return ({"sequence": name, "log_prob": chance} for name, chance in rows)
    loss, rate = model.log_loss(data), model.machine.entropy_rate
    output.say(f"{loss:.4f} bits a symbol under {model.ref}, whose entropy rate is {rate:.4f}.")
    return {"ref": model.ref, "log_loss": loss, "entropy_rate": rate}


def _refuse_own_symbols(model: ps.Model, data: ps.Dataset) -> None:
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


@Option("-n N", "How many symbols, or how many traces.", default=100)
@Option("--seed N", "The same seed gives the same sample.", default=0)
@Option("--output -o path FILE", "Write to this file.")
def sample(
    model: ps.Model, n: int, seed: int, path: Path | None, overwrite: bool, as_json: bool
) -> None:
    """Draw symbols or traces from a model.

    They are written so that learn and score can read them.

    Example:
      pfsastore sample genome -n 1000 --seed 7
      pfsastore sample orders -n 50 -o made-up.txt
    """
    from pfsastore.formats.export.samples import write_sample

    with ExitStack() as stack:
        if path is not None:
            draft = stack.enter_context(new_file(path, overwrite))
            file = stack.enter_context(draft.open("w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(file))
        drawn = model.machine.sample(n, seed)
        if path is None:
            stack.enter_context(bars.hidden())
        if as_json:
            output.print_json(drawn)
        else:
            write_sample(drawn, model.machine.alphabet, sys.stdout)


@Option("--horizon N", "How many steps ahead.", default=10)
@Option("--backtest", "Check the forecasts from every position of the data.")
@Option("--paths N", "Print N random continuations instead.")
@Option("--level X", "The probability within a value's interval.", default=0.9)
@Option("--seed N", "The seed of the paths.", default=0)
def forecast(
    model: ps.Model,
    reading: Reading,
    horizon: int,
    backtest: bool,
    paths: int | None,
    **options: Any,
) -> object:
    """Forecast what follows the data, or check a model's forecasts against it.

    Each step ahead gets the exact probability of each symbol. For a signal it also gets a value
    with an interval. A backtest shows persistence, which says that the last symbol repeats, beside
    the model, and the error of the values beside those of the naive and seasonal naive forecasts.

    Example:
      pfsastore forecast pump today.csv --horizon 20
      pfsastore forecast pump today.csv --horizon 100 --backtest
    """
    from pfsastore.model.encoding import in_channel_order

    exclusive({"--backtest": backtest, "--paths": paths is not None})
    data = in_channel_order(model, reading.read(model))
    if backtest:
        return _backtest(model, data, horizon)
    if paths is None:
        return _forecast(model, data, horizon, options["level"])
    drawn = model.sample_paths(data, horizon, paths, options["seed"]).tolist()
    output.say(*(" ".join(map(str, path)) for path in drawn))
    return {"ref": model.ref, "paths": drawn}


def _forecast(model: ps.Model, data: ps.Dataset, horizon: int, level: float) -> object:
    from pfsastore.model.forecast.forecasting import Origin
    from pfsastore.model.forecast.value_forecasts import has_values

    alphabet, origin = model.machine.alphabet, Origin.after(model, data)
    chances = origin.forecast(horizon)
    likeliest = [alphabet[code] for code in chances.argmax(axis=1)]
    values = origin.values(horizon, level) if has_values(model) else None
    stay = origin.next_change(None) if origin.last >= 0 and model.mode != "jumps" else None
    columns: dict[str, Any] = {"step": range(1, horizon + 1), "likeliest": likeliest}
    if len(alphabet) <= _SYMBOL_COLUMNS:
        columns |= {f"P({symbol!r})": chances[:, i] for i, symbol in enumerate(alphabet)}
    else:
        columns["probability"] = chances.max(axis=1)
    if values is not None:
        columns |= _for_each_channel(values, ("mean", "low", "high"), data)
    output.table(columns, zip(*columns.values(), strict=True))
    if stay and stay.median is not None:
        ends = f"ends at step {stay.median} (median); the mean is {stay.mean:.1f}"
        output.say(f"The stay in {stay.symbol!r} {ends}.")
    change = stay and {"symbol": stay.symbol, "median": stay.median, "mean": stay.mean}
    found = {"alphabet": alphabet, "probabilities": chances, "likeliest": likeliest}
    return {"ref": model.ref, **found, "values": values, "next_change": change}


def _for_each_channel(result: Any, names: Sequence[str], data: ps.Dataset) -> dict[str, Any]:
    """A table's columns for these fields of a result, with a set for each of several channels."""
    fields = {name: field for name in names if (field := getattr(result, name)) is not None}
    if data.values.ndim == 1:
        return fields
    channels = enumerate(data.channels or range(data.values.shape[1]))
    return {f"{c} {name}": field[:, i] for i, c in channels for name, field in fields.items()}


def _backtest(model: ps.Model, data: ps.Dataset, horizon: int) -> object:
    result = model.backtest(data, horizon)
    names = "accuracy", "persistence", "mean_accuracy", "mean_persistence", "observed_every"
    shares = {name: getattr(result, name) for name in names}
    errors = _for_each_channel(result, ("error", "naive_error", "seasonal_error"), data)
    columns = {"step": range(1, horizon + 1)} | shares | errors
    shown = {horizon, *(digit * 10**power for power in range(6) for digit in (1, 2, 5))}
    rows = zip(*columns.values(), strict=True)
    headers = (name.replace("_", " ") for name in columns)
    output.table(headers, (row for row in rows if horizon <= _ALL_STEPS or row[0] in shown))
    return {"ref": model.ref, **shares, **vars(result)}


def classes(model: ps.Model) -> object:
    """Show how distinct the classes of a model's mixture of windows are.

    Each class has its share of the windows, its nearest other class, the Bhattacharyya distance to
    that, and a bound on the share of its windows that go to any other.

    Example:
      pfsastore classes heart
    """
    from pfsastore.symbolize.mixture import as_mixture

    rows = as_mixture(model.symbolizer).distinctness()
    output.table(rows[0]._fields if rows else (), rows, "The model has no classes.")
    return rows
