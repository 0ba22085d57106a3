"""The commands for data that is still arriving: `monitor` and `next-events`."""

from __future__ import annotations

import base64
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pfsastore as ps
from pfsastore.cli import bars, output
from pfsastore.cli.options.common import Argument, Option
from pfsastore.cli.options.reading import STDIN, Reading
from pfsastore.errors import DataError, OptionError
from pfsastore.formats.export.targets import new_file

if TYPE_CHECKING:
    from pfsastore.model.anomaly.alarms import Scores

_PIECE = 1 << 16  # samples of a file between two saves of the state


@Argument(
    "files",
    "[FILE]",
    "A pipe or a file. Standard input unless given.",
    default=STDIN,
    callback=lambda context, argument, file: [file],
)
@Option("--state FILE", "Keep the monitor here, and resume from it.")
@Option("--json as_json", "The lines are JSON in any case.")
def monitor(
    model: ps.Model, reading: Reading, state: Path | None, alarms: Any, as_json: bool
) -> None:
    """Watch a stream as it arrives, and print a line of JSON when an alarm opens or closes.

    A pipe has a sample, symbol or event on each line, and a blank line ends a case. The state is
    saved after the lines are printed, so a kill may repeat an alarm but loses none. A file that the
    state has seen the beginning of is read on from there.

    Example:
      pfsastore monitor pump today.csv --state pump.state
      pfsastore monitor pump@prod - --column flow --threshold 2
    """
    (file,), (saved, place) = reading.files, _saved(state)
    watcher = model.monitor(state=saved, **alarms)
    if live := file == STDIN or file.is_fifo() or file.is_char_device():
        pieces = _of_pipe(file, reading, model, watcher.n_channels)
    else:
        pieces = _of_file(file, reading, model, place)
    with bars.hidden() if live else nullcontext():
        for piece, times, place in pieces:
            for line in _events(watcher.feed(piece), watcher, times):
                output.print_json(line, indent=None)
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


def _of_pipe(file: Path, reading: Reading, model: ps.Model, n_channels: int) -> Iterator[Any]:
    """Each piece as it arrives, with no times and no place."""
    from pfsastore.formats.read.live import Lines, arriving

    given = reading.given
    if given.keys() - {"column", "separator", "encoding"}:
        raise OptionError(
            "A pipe is read by lines, with no options but --column, --separator and --encoding.",
            "Leave the others out, or give a file.",
        )
    lines = Lines(model, n_channels, given.get("column", []), given.get("separator"))
    with nullcontext(sys.stdin.buffer) if file == STDIN else file.open("rb") as stream:
        for block in arriving(stream, given.get("encoding", "utf-8")):  # type: ignore[arg-type]
            yield from ((piece, None, None) for piece in lines.pieces(block))


def _of_file(file: Path, reading: Reading, model: ps.Model, place: Any) -> Iterator[Any]:
    """Each piece, its times, and the place after it: a count of values, and a digest of them."""
    data = reading.read(model)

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
        piece = ps.Dataset(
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


def next_events(model: ps.Model, reading: Reading) -> object:
    """Give each running case's likeliest next event, and the events that it has left.

    JSON has the probability of every event.

    Example:
      pfsastore next-events tickets open.csv --case ticket --column activity
    """
    found = model.next_events(reading.read(model, traces=True))
    rows = ((one.case, one.event, one.probability, one.remaining) for one in found)
    output.table(["case", "event", "probability", "remaining"], rows, "No cases.")
    return found
