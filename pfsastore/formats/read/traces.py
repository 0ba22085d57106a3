"""Files with a sequence on each line: plain, Abbadingo and PAutomaC."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, option
from pfsastore.formats.read.columns import Column, column_for
from pfsastore.formats.read.files import File
from pfsastore.formats.read.request import Request, listed, shown
from pfsastore.formats.read.table_layout import SPACED_COMMENT
from pfsastore.text import counted


def _lines(file: File, separator: str) -> Iterator[pl.DataFrame]:
    """Batches of lines that are not blank, each with its number and its list of words."""
    row = 1
    for block in file.blocks():
        text = SPACED_COMMENT.sub("", block) if "#" in block or "`" in block else block
        lines = pl.DataFrame({"line": text.removesuffix("\n").split("\n")}).with_row_index(
            "row", row
        )
        row += len(lines)
        line = pl.col("line").str.strip_chars_end(separator + " \t").str.strip_chars_start()
        if separator == " " and any(blank in text for blank in ("  ", "\t", "\u00a0")):
            line = line.str.replace_all(r"\s+", " ").str.strip_chars()
        lines = lines.with_columns(line).filter(pl.col("line") != "")
        if len(lines):
            yield lines.select("row", words=pl.col("line").str.split(separator))


def _gathered(batches: Iterator[pl.DataFrame], request: Request) -> Dataset:
    column: Column | None = None
    lengths = [np.zeros(1, np.int64)]
    for batch in batches:
        lengths.append(batch["words"].list.len().to_numpy())
        flat = batch.filter(pl.col("words").list.len() > 0).explode("words")
        words = flat["words"]
        if words.str.ends_with('"').any():
            words = words.str.replace(r'^\s*"(.*)"$', "$1")
        column = column or column_for(words, "", request, events=True)
        column.add(words, flat["row"])
    if column is None:
        raise DataError("There is no data.", "Check that the file was saved whole.")
    return replace(column.finish(), bounds=np.cumsum(np.concatenate(lengths)))


def read_lines(file: File, request: Request, separator: str, traces: bool | None) -> Dataset:
    """Unless `traces` says, one line is a series, and several lines of symbols are traces."""
    data = _gathered(_lines(file, separator), request)
    between = "spaces" if separator == " " else shown(separator)
    if len(data) == 1 and not traces:
        return replace(data, bounds=None, notes=(f"Split the line at {between}.", *data.notes))
    traces = not data.is_signal if traces is None else traces
    note = f"Took each line as a {'trace' if traces else 'sequence'}, split at {between}."
    if any(map(SPACED_COMMENT.match, file.head)):
        note += " Skipped the comments."
    return replace(data, traces=traces, notes=(note, *data.notes))


def read_counted(file: File, request: Request, labelled: bool) -> Dataset:
    """A first line gives the number of traces and of symbols. Each other line has a length and
    then its symbols; in Abbadingo, a label comes first."""
    stated: list[int] = []
    labels: set[str] = set()

    def batches() -> Iterator[pl.DataFrame]:
        for batch in _lines(file, " "):
            if not stated:
                stated.append(_stated_count(batch["words"][0].to_list()))
                batch = batch[1:]
            if labelled:
                labels.update(batch["words"].list.first().unique())
            yield _without_lengths(batch, labelled)

    data = _gathered(batches(), request)
    if len(data) != stated[0]:
        raise DataError(
            f"The first line promises {counted(stated[0], 'trace')}, but {len(data):,} follow.",
            "Check that the file is whole, or correct that line.",
        )
    notes = [f"Took it as {'Abbadingo' if labelled else 'PAutomaC'} traces."]
    if len(labels) > 1:
        notes.append(f"Took the traces of all labels together: {listed(sorted(labels))}.")
    return replace(data, traces=True, notes=(*notes, *data.notes))


def _stated_count(words: list[str]) -> int:
    if len(words) != 2 or not re.fullmatch(r"\d{1,18}", words[0]):
        raise DataError(
            "The first line does not give the number of traces and of symbols.",
            ("For one trace a line and nothing else, give " + option("format", "traces") + "."),
        )
    return int(words[0])


def _without_lengths(batch: pl.DataFrame, labelled: bool) -> pl.DataFrame:
    words = batch["words"]
    stated = words.list.get(int(labelled), null_on_oob=True).cast(pl.Int64, strict=False)
    symbols = words.list.slice(1 + labelled)
    wrong = stated.ne_missing(symbols.list.len()).arg_true()
    if len(wrong):
        raise DataError(
            f"Line {batch['row'][wrong[0]]:,} has {counted(len(symbols[wrong[0]]), 'symbol')}, "
            "which is not the length that it states.",
            (
                "Correct the line, or give "
                + option("format", "traces")
                + " if lines state no length."
            ),
        )
    return batch.with_columns(words=symbols)
