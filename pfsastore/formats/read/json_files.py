"""JSON: a list of symbols or samples, of such lists, or of records; or one of those a line."""

import io
import json
from dataclasses import replace
from typing import Any

from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.files import UNDECODED, File, damaged_if_failing, undecoded
from pfsastore.formats.read.request import Request


def read_json(file: File, request: Request) -> Dataset:
    """Several lists of symbols are traces, as several lines of them are. Records are a table."""
    text = "".join(file.blocks(whole_lines=False)).strip()
    if UNDECODED in text:
        raise undecoded("The text")
    with damaged_if_failing("JSON"):
        value: Any
        value, end = json.JSONDecoder().raw_decode(text)
        by_line = end < len(text) or (
            isinstance(value, dict) and file.suffix in (".jsonl", ".ndjson")
        )
        if by_line and not isinstance(value, dict):
            value = [json.loads(line) for line in text.split("\n") if line.strip()]
    first = value[0] if isinstance(value, list) and value else value if by_line else None
    if isinstance(first, dict):
        return _read_records(text, by_line, request)
    if not isinstance(value, list):
        raise DataError(
            "This JSON holds one object or value, not a list of values, lists or records.",
            "Save the list alone. For an exported model, use import.",
        )
    if request.names or request.column:
        raise DataError(
            "This JSON has no records with named fields.", "Leave out " + option("column") + "."
        )
    data = as_dataset(value)
    return replace(data, traces=data.bounds is not None and not data.is_signal and not request.rows)


def _read_records(text: str, by_line: bool, request: Request) -> Dataset:
    """A field of a nested record is the column `outer.inner`."""
    import polars as pl

    from pfsastore.formats.read.typed_tables import read_frame

    with damaged_if_failing("JSON", (Exception, pl.exceptions.PanicException)):
        read = pl.read_ndjson if by_line else pl.read_json
        frame = read(io.BytesIO(text.encode()), infer_schema_length=None)
        while pl.Struct in frame.dtypes:
            frame = frame.unnest(pl.selectors.struct(), separator=".")
    return read_frame(frame, request)
