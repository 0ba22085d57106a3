"""The `forecast` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pfsastore.cli import output
from pfsastore.cli.options.common import Json, Ref, StoreAt
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.errors import OptionError

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.model.model import Model

_SYMBOL_COLUMNS = 8
_ALL_STEPS = 20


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

    Each step ahead gets the exact probability of each symbol. Where symbols are cells of a signal,
    it also gets a value with an interval. A backtest shows persistence, which says that the last
    symbol repeats, beside the model.

    Example:
      pfsastore forecast pump today.csv --horizon 20
      pfsastore forecast pump today.csv --horizon 100 --backtest
    """
    if backtest and paths is not None:
        raise OptionError("--backtest and --paths do not go together.", "Give one of them.")
    model = store.load(ref)
    data = reading.read(files, model)
    for note in data.notes:
        output.tell(note)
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
    from pfsastore.model.forecast.forecasting import Present

    alphabet, present = model.machine.alphabet, Present.after(model, data)
    chances = present.forecast(horizon)
    likeliest = [alphabet[code] for code in chances.argmax(axis=1)]
    values = present.values(horizon, level) if "levels" in model.calibration else None
    change: dict[str, Any] | None = None
    if present.last >= 0 and model.mode != "jumps":
        stay = present.next_change(None)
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
        columns |= {"mean": values.mean, "low": values.low, "high": values.high}
    output.table(list(columns), zip(*columns.values(), strict=True))
    if change is not None and change["median"] is not None:
        output.say(
            f"The stay in {change['symbol']!r} ends at step {change['median']} (median); "
            f"the mean is {change['mean']:.1f}."
        )


def _backtest(model: Model, data: Dataset, horizon: int, as_json: bool) -> None:
    result = model.backtest(data, horizon)
    names = "accuracy", "persistence", "mean_accuracy", "mean_persistence", "observed_every"
    columns = {name: getattr(result, name) for name in (*names, "persistence_every", "counts")}
    if as_json:
        output.print_json({"ref": model.ref, **columns})
        return
    round_steps = {digit * 10**power for power in range(6) for digit in (1, 2, 5)}
    steps = [
        step
        for step in range(1, horizon + 1)
        if horizon <= _ALL_STEPS or step in round_steps or step == horizon
    ]
    output.table(
        ["step", *(name.replace("_", " ") for name in names)],
        ([step, *(columns[name][step - 1] for name in names)] for step in steps),
    )
