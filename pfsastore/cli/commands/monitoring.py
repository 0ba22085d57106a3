"""The commands for data that is still arriving: `monitor` and `next-events`."""

from __future__ import annotations

import base64
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pfsastore.cli import output
from pfsastore.cli.options import inputs
from pfsastore.cli.options.common import Json, Ref, StoreAt
from pfsastore.cli.options.data_options import Files, ReadOptions
from pfsastore.errors import DataError, OptionError
from pfsastore.jsonable import jsonable

if TYPE_CHECKING:
    from pfsastore.model.anomaly.alarms import Scores
    from pfsastore.model.model import Model

_PIECE = 1 << 16  # samples of a file between two saves of the state


def monitor(
    ref: Ref,
    file: Annotated[
        Path, Argument(metavar="[FILE]", help="A pipe or a file. Standard input unless given.")
    ] = Path("-"),
    *,
    reading: ReadOptions,
    store: StoreAt,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the monitor here, and resume from it.")
    ] = None,
    threshold: Annotated[float, Option(help="Open alarms for scores above this.")] = 1.0,
    only: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="stuck, range, novel, surprise, level, predictable or long."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="The lines are JSON in any case.")] = False,
) -> None:
    """Watch a stream as it arrives, and print a line of JSON when an alarm opens or closes.

    A pipe has a sample, symbol or event on each line, and a blank line ends a case. The state is
    saved after the lines are printed, so a kill may repeat an alarm but loses none. A file that the
    state has seen the beginning of is read on from there.

    Example:
      pfsastore monitor pump today.csv --state pump.state
      pfsastore monitor pump@prod - --column flow --threshold 2
    """
    from pfsastore.formats.export.targets import new_file

    model, (saved, place) = store.load(ref), _saved(state)
    watcher = model.monitor(threshold=threshold, kinds=only or None, state=saved)
    if str(file) != "-" and not (file.is_fifo() or file.is_char_device()):
        pieces = _of_file(file, reading, model, place)
    else:
        pieces = (
            (piece, None, None) for piece in _of_pipe(file, reading, model, watcher.n_channels)
        )
    for piece, times, place in pieces:
        for line in _events(watcher.feed(piece), watcher, times):
            print(json.dumps(jsonable(line)), flush=True)
        if state is not None:
            record = {"place": place, "monitor": base64.b64encode(watcher.state()).decode()}
            with new_file(state, overwrite=True) as draft:
                draft.write_text(json.dumps(record))


def _saved(state: Path | None) -> tuple[bytes | None, Any]:
    """The monitor's state, and how far it had read a file."""
    if state is None or not state.exists() or not state.stat().st_size:
        return None, None
    try:
        record = json.loads(state.read_bytes())
        place = record["place"] and (int(record["place"][0]), record["place"][1])
        return base64.b64decode(record["monitor"]), place
    except (LookupError, TypeError, ValueError):
        raise DataError(f"{state} is no monitor's state.", "Name a new file for it.") from None


def _of_pipe(file: Path, reading: ReadOptions, model: Model, n_channels: int) -> Iterator[Any]:
    from pfsastore.formats.read.live import Lines, arriving

    allowed = ("column", "separator", "encoding")
    if any(v != getattr(ReadOptions(), n) for n, v in vars(reading).items() if n not in allowed):
        raise OptionError(
            "A pipe is read by lines, with no options but --column, --separator and --encoding.",
            "Leave the others out, or give a file.",
        )
    lines = Lines(model, n_channels, reading.column or [], reading.separator)
    with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as stream:
        for block in arriving(stream, reading.encoding):  # type: ignore[arg-type]
            yield from lines.pieces(block)


def _of_file(file: Path, reading: ReadOptions, model: Model, place: Any) -> Iterator[Any]:
    """Each piece, its times, and the place after it: a count of values, and a digest of them."""
    from pfsastore.data.dataset import Dataset

    data = inputs.read([file], reading, model)

    def digest(n: int) -> str:  # the last value may have been half written
        values = data.values[: max(n - 1, 1)]
        spelt = values.tobytes() if data.is_signal else repr(values.tolist()).encode()
        return hashlib.sha256(spelt).hexdigest()

    n = len(data.values)
    start = place[0] if place and place[0] <= n and digest(place[0]) == place[1] else 0
    if model.machine.traces:
        data_left = data[int(data.offsets.searchsorted(start)) :] if start else data
        yield from [(data_left, data_left.times, (n, digest(n)))] if start < n else []
        return
    if len(data.offsets) > 2:
        raise DataError(f"{file} holds several sequences.", "A monitor follows one stream.")
    while start < n:  # pieces grow, so that the digests take no longer than the reading
        at = slice(start, stop := min(start + max(_PIECE, start // 4), n))
        missing = None if data.missing is None else data.missing[at]
        piece = Dataset(
            data.values[at], missing=missing, channels=data.channels, source=data.source
        )
        yield piece, None if data.times is None else data.times[at], (stop, digest(stop))
        start = stop


def _events(scores: Scores, watcher: Any, times: Any) -> Iterator[dict[str, Any]]:
    """In order. An alarm that worsens closes first; that of a case may open and close at once."""
    last = "close" if watcher.model.machine.traces else "open"
    events = [(at, "close") for at in scores.closed] + [(at, "open") for at in scores.opened]
    for sample, event in sorted(events, key=lambda pair: (pair[0], pair[1] == last)):
        row = sample - scores.start
        line = {"event": event, "sample": sample} | ({} if times is None else {"time": times[row]})
        if event == "open":
            kinds = [kind for kind, own in scores.by_kind.items() if own[row] > scores.threshold]
            line |= {"score": scores.worst[row], "kinds": kinds, **watcher.cause(sample)}
        yield line | {"ref": scores.ref}


def next_events(
    ref: Ref, files: Files, reading: ReadOptions, store: StoreAt, as_json: Json = False
) -> None:
    """Give each running case's likeliest next event, and the events that it has left.

    JSON has the probability of every event.

    Example:
      pfsastore next-events tickets open.csv --case ticket --column activity
    """
    model = store.load(ref)
    found = model.next_events(inputs.read(files, reading, model, traces=True))
    names = "case", "event", "probability", "remaining"
    output.records(found, as_json, lambda one: {n: getattr(one, n) for n in names}, "No cases.")
