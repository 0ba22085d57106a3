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


class _Log:
    """The attributes of a file's traces, and those of its events that `keys` names."""

    def __init__(self, file: File, keys: list[str]) -> None:
        self.values: dict[str, list[str | None]] = {folded(key): [] for key in [*keys, _TIME]}
        self.keys: dict[str, tuple[str, list[str | None] | None]] = {}
        """The type of each attribute of events that was seen, and its values if it is wanted."""
        self.traces: list[dict[str, str | None]] = []
        self.starts: list[int] = []
        self._open: list[str] = []
        parser = expat.ParserCreate(None if file.encoding == "utf-8" else file.encoding)
        parser.StartElementHandler, parser.StartDoctypeDeclHandler = self._start, _refuse_doctype
        parser.EndElementHandler = lambda tag: self._open.pop()
        with file.path.open("rb") as stream, progress.task("Reading", file.size) as advance:
            while piece := stream.read(BLOCK):
                parser.Parse(piece)
                advance(len(piece))
        parser.Parse(b"", True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(tag.rpartition(":")[2])
        match self._open:
            case [_, "trace", "event", kind]:
                if (key := attributes.get("key", "")) not in self.keys:
                    self.keys[key] = kind, self.values.get(folded(key))
                if values := self.keys[key][1]:
                    values[-1] = attributes.get("value")
            case [_, "trace", "event"]:
                for values in self.values.values():
                    values.append(None)
            case [_, "trace", _]:
                self.traces[-1][attributes.get("key", "")] = attributes.get("value")
            case [_, "trace"]:
                self.traces.append({})
                self.starts.append(len(self.values[_TIME]))
            case [root] if root != "log":
                cause = "This XML is no XES log, which starts with <log>."
                raise DataError(cause, "Save it as CSV.")

    def column(self, key: str) -> pl.Series:
        kind, _ = list(self.keys.values())[find(key, list(self.keys), "attribute")]
        with damaged_if_failing("XES"):
            return pl.Series(self.values[folded(key)], dtype=pl.String).cast(_TYPES.get(kind, str))


def _refuse_doctype(*declared: Any) -> NoReturn:
    cause = "This XML has a DOCTYPE, whose entities are neither expanded nor fetched."
    raise DataError(cause, "XES needs none: remove it.")


def read_xes(file: File, request: Request) -> Dataset:
    """Events keep the file's order, as the standard says, unless a time is named."""
    keys, time = tuple(map(str, request.column or [_NAME])), tuple(map(str, request.time or ()))
    with damaged_if_failing("XES", (expat.ExpatError, ValueError, LookupError)):
        log = _Log(file, [*keys, *time, _LIFECYCLE])
    if not (n_events := len(log.values[_TIME])):
        raise DataError("The log has no trace with events.", "Check that it was saved whole.")
    id_key, known = _NAME, list({key: None for trace in log.traces for key in trace})
    if request.case is not None:
        id_key = known[find(folded(str(request.case)).removeprefix("case:"), known, "attribute")]
    bounds = np.array([*log.starts, n_events])
    frame = {_TRACES: pl.Series(np.repeat(np.arange(len(log.traces)), np.diff(bounds)))}
    frame |= {key: log.column(key) for key in [*keys, *time]}
    kind = "symbols" if len(keys) > 1 else request.kind
    as_table = replace(request, column=keys, case=_TRACES, kind=kind, time=time or False)
    data = read_frame(pl.DataFrame(frame), as_table)
    if request.time == () and any(log.values[_TIME]):
        times = Times(f" of {_TIME}", replace(request, case=None))
        times.add(log.column(_TIME), np.arange(n_events) + 1)
        data = replace(data, times=times.finish())
    if len(stages := sorted(set(filter(None, log.values[_LIFECYCLE])))) > 1 and keys == (_NAME,):
        advice = "; to tell them apart, give " + option("column") + f" as {_NAME} and {_LIFECYCLE}."
        request.note(f"Events have the stages {listed(stages)}" + advice)
    ids = (trace.get(id_key) or str(place) for place, trace in enumerate(log.traces, 1))
    return replace(data, bounds=bounds, case_ids=tuple(ids))  # a trace may have no events
