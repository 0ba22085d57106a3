"""XES event logs (IEEE 1849). Only the attributes asked for are kept as the XML streams past."""

from dataclasses import replace
from typing import Any, NoReturn
from xml.parsers import expat

import numpy as np
import polars as pl

from pfsastore import progress
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import BLOCK, File, damaged_if_failing
from pfsastore.formats.read.request import Request, find, folded, listed
from pfsastore.formats.read.times import Times
from pfsastore.formats.read.typed_tables import read_frame

_NAME, _TIME, _LIFECYCLE = "concept:name", "time:timestamp", "lifecycle:transition"
_TRACES, _TYPES = "<trace>", {"int": int, "float": float}
_TRACE, _EVENT, _ATTRIBUTE = 2, 3, 4  # the depth of each, where the log has 1


class _Log:
    """Handlers for expat, which gather some attributes of the events and one of the traces."""

    def __init__(self, keys: list[str], id_key: str) -> None:
        self.values: dict[str, list[str | None]] = {folded(key): [] for key in keys}
        self.id_key = id_key
        self.ids: list[str | None] = []
        self.starts: list[int] = []
        self.keys: dict[str, tuple[str, list[str | None] | None]] = {}
        """The type of each attribute of events that was seen, and its values if it is wanted."""
        self.trace_keys: dict[str, None] = {}
        self.depth = self.n_events = 0
        self.in_trace = self.in_event = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth == _ATTRIBUTE and self.in_event:
            key = attributes.get("key", "")
            if key not in self.keys:
                self.keys[key] = tag.rpartition(":")[2], self.values.get(folded(key))
            if (values := self.keys[key][1]) is not None:
                values[-1] = attributes.get("value")
        elif self.depth <= _EVENT:
            self._start_outer(tag.rpartition(":")[2], attributes)

    def _start_outer(self, tag: str, attributes: dict[str, str]) -> None:
        self.in_event = self.depth == _EVENT and self.in_trace and tag == "event"
        if self.in_event:
            self.n_events += 1
            for values in self.values.values():
                values.append(None)
        elif self.depth == _EVENT and self.in_trace:
            self.trace_keys[key := attributes.get("key", "")] = None
            if folded(key) == self.id_key:
                self.ids[-1] = attributes.get("value")
        elif self.depth == _TRACE:
            self.in_trace = tag == "trace"
            if self.in_trace:
                self.ids.append(None)
                self.starts.append(self.n_events)
        elif self.depth == 1 and tag != "log":
            raise DataError("This XML is no XES log, which starts with <log>.", "Save it as CSV.")

    def end(self, tag: str) -> None:
        self.depth -= 1

    def column(self, key: str) -> pl.Series:
        kind, _ = list(self.keys.values())[find(key, list(self.keys), "attribute")]
        with damaged_if_failing("XES"):
            return pl.Series(self.values[folded(key)], dtype=pl.String).cast(_TYPES.get(kind, str))


def _refuse_doctype(*declared: Any) -> NoReturn:
    cause = "This XML has a DOCTYPE, whose entities are neither expanded nor fetched."
    raise DataError(cause, "XES needs none: remove it.")


def _parse(file: File, log: _Log) -> None:
    parser = expat.ParserCreate(None if file.encoding == "utf-8" else file.encoding)
    parser.StartElementHandler, parser.EndElementHandler = log.start, log.end
    parser.StartDoctypeDeclHandler = _refuse_doctype
    with damaged_if_failing("XES", (expat.ExpatError, ValueError, LookupError)):
        size = file.path.stat().st_size
        with file.path.open("rb") as stream, progress.task("Reading", size) as advance:
            while piece := stream.read(BLOCK):
                parser.Parse(piece)
                advance(len(piece))
        parser.Parse(b"", True)


def read_xes(file: File, request: Request) -> Dataset:
    """Events keep the file's order, as the standard says, unless a time is named."""
    keys, time = list(map(str, request.column)) or [_NAME], list(map(str, request.time or ()))
    id_key = folded(_NAME if request.case is None else str(request.case)).removeprefix("case:")
    log = _Log([*keys, *time, _TIME, _LIFECYCLE], id_key)
    _parse(file, log)
    if not log.n_events:
        raise DataError("The log has no trace with events.", "Check that it was saved whole.")
    if request.case is not None:
        find(id_key, list(log.trace_keys), "trace attribute")
    bounds = np.array([*log.starts, log.n_events])
    frame = {_TRACES: pl.Series(np.repeat(np.arange(len(log.ids)), np.diff(bounds)))}
    frame |= {key: log.column(key) for key in [*keys, *time]}
    kind = "symbols" if len(keys) > 1 else request.kind
    request = replace(request, column=tuple(keys), case=_TRACES, kind=kind)
    data = read_frame(pl.DataFrame(frame), replace(request, time=tuple(time) or False))
    if request.time == () and any(log.values[_TIME]):
        times = Times(f" of {_TIME}", replace(request, case=None))
        times.add(log.column(_TIME), np.arange(log.n_events) + 1)
        data = replace(data, times=times.finish()[0])
    stages = sorted(set(filter(None, log.values[_LIFECYCLE])))
    if len(stages) > 1 and keys == [_NAME]:
        advice = "; to tell them apart, give " + option("column") + f" as {_NAME} and {_LIFECYCLE}."
        data = replace(
            data, notes=(*data.notes, f"Events have the stages {listed(stages)}" + advice)
        )
    ids = (str(place + 1) if name is None else name for place, name in enumerate(log.ids))
    return replace(data, bounds=bounds, case_ids=tuple(ids))  # a trace may have no events
