"""JSON: a list of symbols or samples, a list of such lists, or one list a line."""

import json
from dataclasses import replace
from typing import Any

from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError
from pfsastore.formats.read.files import UNDECODED, File, damaged_if_failing, undecoded
from pfsastore.formats.read.request import Request


def read_json(file: File, request: Request) -> Dataset:
    """Several lists of symbols are traces, as several lines of them are."""
    text = "".join(file.blocks(whole_lines=False)).strip()
    if UNDECODED in text:
        raise undecoded("The text")
    with damaged_if_failing("JSON"):
        value: Any
        value, end = json.JSONDecoder().raw_decode(text)
        if end < len(text):
            value = [json.loads(line) for line in text.split("\n") if line.strip()]
    if not isinstance(value, list) or any(isinstance(item, dict) for item in value[:1]):
        raise DataError(
            "This JSON holds objects, not a list of values or of lists.",
            "Save records as CSV. For an exported model, use import.",
        )
    data = as_dataset(value)
    return replace(data, traces=data.bounds is not None and not data.is_signal)
