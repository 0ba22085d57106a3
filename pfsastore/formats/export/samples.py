"""Write symbols as text that `ps.read` reads back."""

import json
import re
from typing import IO, Any

from pfsastore.arrays import spans
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.errors import DataError
from pfsastore.formats.read.plain import guess_format
from pfsastore.formats.read.request import Request
from pfsastore.formats.read.spelling import kind_of

_PIECE = 1 << 16


def write_sample(sample: Any, alphabet: Alphabet, file: IO[str]) -> None:
    """Write what `Machine.sample` returned: plainly where that leaves no doubt, else as JSON."""
    symbols = [symbol for symbol in alphabet if symbol is not END]
    numbers = all(type(symbol) is int and abs(symbol) < 10**18 for symbol in symbols)
    words = all(isinstance(s, str) and re.fullmatch(r"[A-Za-z][\w.-]*", s) for s in symbols)
    words = words and all(kind_of(str(symbol)) == "text" for symbol in symbols)
    if END in alphabet:
        traces = [trace.tolist() if hasattr(trace, "tolist") else trace for trace in sample]
        _write_traces(traces, numbers or words, file)
    elif all(isinstance(s, str) and re.fullmatch("[A-Za-z0-9]", s) for s in symbols):
        _write_joined(sample, "", file)
    elif (numbers or words) and len(sample) > 1:
        _write_joined(sample, "\n" if numbers else " ", file)
    else:
        file.write(json.dumps(sample.tolist(), ensure_ascii=False) + "\n")


def _write_joined(sample: Any, between: str, file: IO[str]) -> None:
    for start, stop in spans(len(sample), _PIECE):
        piece = between.join(map(str, sample[start:stop].tolist()))
        file.write(between + piece if start else piece)
    file.write("\n")


def _write_traces(traces: list[list[Any]], plain: bool, file: IO[str]) -> None:
    lines = [" ".join(map(str, trace)) for trace in traces] if plain else []
    if len(lines) > 1 and all(lines) and _reads_as_traces(lines):
        file.writelines(line + "\n" for line in lines)
    else:
        rows = ",\n".join(json.dumps(trace, ensure_ascii=False) for trace in traces)
        file.write(f"[\n{rows}\n]\n")


def _reads_as_traces(lines: list[str]) -> bool:
    try:
        return guess_format(lines[:1000], Request()) == "lines"
    except DataError:
        return False
