"""Turn batches of cells into one array of numbers or of text.

A batch is a Polars series, or a list where the data is too small to pay for importing Polars.
Only the first few functions tell them apart; the rules after them see the distinct cells.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import numpy as np

from pfsastore.arrays import Array, Ints, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_whole
from pfsastore.errors import DataError, LimitError, option
from pfsastore.formats.read import spelling
from pfsastore.formats.read.files import UNDECODED, undecoded
from pfsastore.formats.read.request import Request, folded, listed, shown
from pfsastore.formats.read.spool import Spool, narrowed
from pfsastore.limits import MAX_PLAIN_INTEGERS, MAX_SYMBOLS

if TYPE_CHECKING:
    import polars as pl

Cells: TypeAlias = "list[Any] | pl.Series"

SMALL = 1 << 20  # characters that Python splits in less time than Polars takes to import
_SAMPLE = 100  # cells by which a column is judged
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_MEASUREMENT = re.compile(r"[-(]?[$€£¥<>]? ?-?\d[\d, ]*[.,]\d+ ?[^\d.]{0,6}")


def split_cells(text: str, separator: str) -> Cells:
    if len(text) < SMALL:
        return text.split(separator) if text else []
    import polars as pl

    return pl.Series([text]).str.split(separator).explode()


def factorized(cells: Cells) -> tuple[list[Any], Array]:
    """The distinct cells in order of appearance, and each cell's position among them."""
    if not isinstance(cells, list):
        import polars as pl

        if cells.dtype != pl.Binary:
            cells = cells.cast(pl.String)
            cells = cells.fill_null("") if cells.has_nulls() else cells
            distinct = cells.unique(maintain_order=True)
            return distinct.to_list(), cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        cells = cells.to_list()
    place = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    return list(place), np.fromiter(map(place.__getitem__, cells), np.int64, len(cells))


def _cast(cells: Cells, whole: bool, mark: str | None) -> tuple[Array, Ints]:
    """The numbers that a library reads as they stand, and the positions of the other cells."""
    kind = int if whole else float
    if isinstance(cells, list):
        try:
            if _are_plain(cells, whole, mark):
                return np.fromiter(map(kind, cells), kind, len(cells)), np.empty(0, np.int64)
        except (TypeError, ValueError, OverflowError):
            pass
        return np.zeros(len(cells), kind), np.arange(len(cells))
    if cells.dtype.is_numeric():
        numbers = cells.cast(kind, strict=False)
    else:
        cells = cells.str.replace_many([",", "."], [".", ","]) if mark == "," else cells
        numbers = cells.cast(kind, strict=False)
        if numbers.null_count() > cells.null_count():
            numbers = cells.str.strip_chars().cast(kind, strict=False)
    if not numbers.has_nulls():
        return numbers.to_numpy(), np.empty(0, np.int64)
    return numbers.fill_null(0).to_numpy(writable=True), np.flatnonzero(numbers.is_null())


def _are_plain(cells: list[Any], whole: bool, mark: str | None) -> bool:
    """Whether `int` or `float` means by these cells what their file does."""
    if not cells or not isinstance(cells[0], str):
        return set(map(type, cells)) <= ({int} if whole else {int, float})
    text = "".join(cells)
    return "_" not in text and not (mark == "," and "." in text)


def _marked(cells: Cells) -> list[str]:
    """A sample of the cells of text that have a point or a comma."""
    if isinstance(cells, list):
        return sample_of([c for c in cells if isinstance(c, str) and ("." in c or "," in c)])
    return sample_of(cells.filter(cells.str.contains_any([".", ","])))


def sample_of(cells: Cells) -> list[str]:
    """Cells from all over a batch, as text."""
    if not isinstance(cells, list):
        cells = cells.drop_nulls() if cells.has_nulls() else cells
        cells = cells[np.arange(0, len(cells), len(cells) // (_SAMPLE - 1) + 1)].to_list()
    return [text_of(cell) for cell in cells[:: len(cells) // _SAMPLE + 1] if cell is not None]


def text_of(cell: Any) -> str:
    """A cell of any type as trimmed text. Sixteen bytes that are no text are a UUID."""
    if isinstance(cell, bytes):
        text = cell.decode(errors="replace")
        cell = (
            text if (text.isascii() and text.isprintable()) or len(cell) != 16 else UUID(bytes=cell)
        )
    return "" if cell is None else str(cell).strip().strip("\0")


class Numbers:
    """A column of numbers. They are whole until one is written with a decimal mark."""

    def __init__(self, title: str, request: Request, neighbours: Sequence[str] = ()) -> None:
        """`neighbours` are cells of the same file, which may show its decimal mark."""
        self.title, self.request, self.neighbours = title, request, neighbours
        self.mark = request.decimal
        self.whole = request.kind != "signal"
        self.missing_words = spelling.MISSING | {text.lower() for text in request.fill}
        self.spool, self.absent = Spool(), Spool()
        self.any_absent = False

    def add(self, cells: Cells, rows: Ints) -> None:
        """`rows` gives each cell's row, for messages."""
        if not isinstance(cells, list) and cells.dtype.to_python() is bool:
            cells = cells.cast(int)
        first = sample_of(cells[:20])
        if isinstance(cells, list) or not cells.dtype.is_numeric():
            mark = self.mark or spelling.evident_mark(first) or "."
            self.whole &= not any(isinstance(spelling.number(c, mark), float) for c in first)
            if not self.whole:
                self.mark = self.mark or self._find_mark(cells, first)
        else:
            self.whole &= cells.dtype.is_integer() or cells.null_count() == len(cells)
        values, odd = _cast(cells, self.whole, self.mark)
        absent = np.zeros(len(values), bool)
        if len(odd):
            others = [cells[i] for i in odd.tolist()] if isinstance(cells, list) else cells[odd]
            distinct, places = factorized(others)
            self.mark = self.mark or self._find_mark(distinct, first)
            numbers = self._numbers(distinct, places, rows[odd])
            if self.whole and any(isinstance(number, float) for number in numbers):
                self.whole, values = False, values.astype(np.float64)
            values[odd] = np.array([number or 0 for number in numbers], values.dtype)[places]
            absent[odd] = np.array([number is None for number in numbers])[places]
            self.any_absent |= bool(absent.any())
        self.spool.add(narrowed(values) if self.whole else values)
        self.absent.add(absent)

    def _numbers(self, distinct: list[Any], places: Array, rows: Ints) -> list[int | float | None]:
        numbers = []
        for place, cell in enumerate(distinct):
            text = text_of(cell)
            mark = self.mark if self.mark and isinstance(cell, str) else "."
            is_missing = text.lower() in self.missing_words
            numbers.append(None if is_missing else spelling.number(text, mark))
            if numbers[-1] is None and not is_missing:
                row = rows[np.argmax(places == place)]
                raise DataError(
                    f"Row {row:,} has {shown(text)} among the numbers{self.title}.",
                    "Correct it, name it as a missing value with " + option("fill") + _OR_SYMBOLS,
                )
        return numbers

    def _find_mark(self, cells: Cells, first: list[str]) -> str | None:
        """1.250 is a decimal, unless semicolons, or a 950 beside it, suggest thousands."""
        if own := spelling.evident_mark(_marked(list(cells[:20]))):
            return own
        marked = [cell for cell in _marked(cells) if spelling.decimal_marks(cell)]
        if not marked:
            return None
        if mark := spelling.evident_mark(marked) or spelling.evident_mark(self.neighbours):
            return mark
        some_whole = any(cell.isdecimal() for cell in first + sample_of(cells))
        uneven = some_whole and any(cell.endswith("0") for cell in marked)
        if "," in marked[0] or uneven or self.request.separator == ";":
            raise DataError(
                f"In the values{self.title}, such as {shown(marked[0])}, the "
                f"{'comma' if ',' in marked[0] else 'point'} could be a decimal mark or separate "
                "thousands.",
                "Give " + option("decimal", ".") + " or " + option("decimal", ",") + ".",
            )
        return None

    def finish(self, narrow: bool = True) -> Dataset:
        """With `narrow`, a great many whole numbers take the smallest type that holds them."""
        whole = None if narrow and self.absent.is_large else np.int64
        values = self.spool.array(whole if self.whole else np.float64)
        missing = self.absent.array(bool) if self.any_absent else None
        self.absent.close()
        if missing is None or self.whole:
            return Dataset(values, missing=missing)
        values[missing] = np.nan
        return Dataset(values)


class Words:
    """A column of text. Only an empty cell is missing, so NA is a word like any other."""

    def __init__(self, title: str, fill: Sequence[str] = (), numerals: bool = False) -> None:
        """With `numerals`, the result is whole numbers if every word turns out to be one."""
        self.title, self.fill, self.numerals = title, {"", *fill}, numerals
        self.codes: dict[str, int] = {}
        self.spool = Spool()
        self.any_absent = False

    def add(self, cells: Cells, rows: Ints) -> None:
        words, places = words_of(cells, rows)
        known = self.codes
        codes = [-1 if word in self.fill else known.setdefault(word, len(known)) for word in words]
        if len(known) > MAX_SYMBOLS:
            raise LimitError(
                f"There are more than {MAX_SYMBOLS:,} different texts{self.title}, the limit.",
                "Choose another column, group rare values, or give "
                + option("kind", "signal")
                + ".",
            )
        self.any_absent |= -1 in codes
        self.spool.add(narrowed(np.array(codes, np.int64))[places])

    def finish(self) -> Dataset:
        words = [*self.codes] or [""]
        # Objects are quicker to count, but cannot be memory-mapped.
        fixed = self.spool.length > 1 << 24 or max(map(len, words)) == 1
        table = np.array(words, str if fixed else object)
        if self.numerals and all(map(_WHOLE.fullmatch, words)):
            table = np.array([int(re.split("[.,]", word)[0]) for word in words])
        if not self.any_absent:
            return Dataset(self.spool.array(table=table), notes=self._notes())
        codes = self.spool.array()
        spool, missing = Spool(), scratch(len(codes), bool)
        for start, stop in spans(len(codes)):
            spool.add(codes[start:stop])
            missing[start:stop] = codes[start:stop] < 0
        return Dataset(spool.array(table=table), missing=missing, notes=self._notes())

    def _notes(self) -> tuple[str, ...]:
        doubtful = (w for w in self.codes if len(w) > 1 and w.lower() in spelling.MISSING)
        advice = " as a symbol; if it marks a missing value, name it with " + option("fill") + "."
        notes = [f"Took {shown(word)}" + advice for word in doubtful]
        spellings = defaultdict(list)
        for word in self.codes:
            spellings[folded(word).rstrip(".")].append(word)
        alike = [words for key, words in spellings.items() if len(key) > 2 and len(words) > 1]
        return (*notes, *(f"Took {listed(words)} as different symbols." for words in alike[:3]))


def words_of(cells: Cells, rows: Ints) -> tuple[list[str], Array]:
    """Each distinct cell as tidy text, and each cell's position among them."""
    distinct, places = factorized(cells)
    words = list(map(text_of, distinct))
    for place, word in enumerate(words):
        if not (word.isascii() and word.isprintable()):
            if UNDECODED in word:
                row = rows[np.argmax(places == place)]
                raise undecoded(f"The text {shown(word)} in row {row:,}")
            word = unicodedata.normalize("NFC", _COLOURS.sub("", word))
            words[place] = word.replace("\u00a0", " ").strip()
    return words, places


Column = Numbers | Words
_OR_SYMBOLS = ", or give " + option("kind", "symbols") + "."


def column_for(
    cells: Cells, title: str, request: Request, neighbours: Sequence[str] = (), events: bool = False
) -> Column:
    """The reader that suits these first cells. `events` may mix numbers with words."""
    if request.kind == "signal":
        return Numbers(title, request, neighbours)
    if request.kind == "symbols":
        return Words(title, request.fill, numerals=True)
    sample = [cell for cell in sample_of(cells) if cell not in request.fill]
    kind = spelling.usual_kind(sample)
    if events and kind != "text" and len(set(sample)) <= MAX_PLAIN_INTEGERS:
        words = map(text_of, factorized(cells)[0][:MAX_SYMBOLS])
        sample = [word for word in words if word not in request.fill]
    if events:
        is_text = any(spelling.kind_of(c) in ("text", "time") or _is_code(c) for c in sample)
    else:
        few = len(set(sample)) <= MAX_PLAIN_INTEGERS and all(map(str.isdecimal, sample))
        codes = any(_is_code(cell) and (few or len(cell) >= 20) for cell in sample)
        marks = kind == "missing" and len(set(sample) - {""}) > 1  # as in Morse code
        is_text = codes or marks or kind in ("text", "time")
        dressed = [cell for cell in sample if is_text and _MEASUREMENT.fullmatch(cell)]
        if 2 * len(dressed) > len(sample):  # values such as `21.5 °C` would each become a symbol
            raise DataError(
                f"The values{title} are numbers with other characters, as in {shown(dressed[-1])}.",
                "Save them as plain numbers" + _OR_SYMBOLS,
            )
    return Words(title, request.fill) if is_text else Numbers(title, request, neighbours)


def _is_code(cell: str) -> bool:
    """Digits that a number would not keep: with a zero in front, or too many for 64 bits."""
    return len(cell) > 1 and cell.isdecimal() and (cell[0] == "0" or len(cell) >= 20)


def as_floats(column: Dataset) -> Array:
    if column.missing is None:
        return column.values
    return np.where(column.missing, np.nan, column.values)


def as_codes(data: Dataset, request: Request) -> Dataset:
    """pandas saves codes as 2.0 once one is missing, and NumPy always does."""
    codes = as_whole(data, MAX_PLAIN_INTEGERS) if data.is_signal and not request.kind else None
    note = "The values are all whole, so took them as symbols; for a signal give "
    return data if codes is None else replace(codes, notes=(note + option("kind", "signal") + ".",))
