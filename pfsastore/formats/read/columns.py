"""Turn batches of cells into one array of numbers or of text.

A batch is a Polars series, or a list where the data is too small to pay for importing Polars.
Only the first few functions tell them apart; the rules after them see the distinct cells.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_whole
from pfsastore.errors import DataError, LimitError, option
from pfsastore.formats.read import spelling, spool
from pfsastore.formats.read.request import Request, doubt, folded, listed, shown
from pfsastore.formats.read.spool import Spool, mapped, narrowed
from pfsastore.limits import MAX_PLAIN_INTEGERS, MAX_SYMBOLS

if TYPE_CHECKING:
    import polars as pl

Cells: TypeAlias = "list[Any] | pl.Series"

SMALL = 1 << 20  # characters that Python splits in less time than Polars takes to import
_SAMPLE = 100  # cells by which a column is judged
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_MEASUREMENT = re.compile(r"[-(]?[$€£¥<>]? ?-?\d[\d, ]*[.,]\d+ ?[^\d.]{0,6}")
_OR_SYMBOLS = ", or give " + option("kind", "symbols") + "."


def factorized(cells: Cells) -> tuple[list[Any], Array]:
    """The distinct cells in order of appearance, and each cell's position among them."""
    if isinstance(cells, list) or cells.dtype.to_python() is bytes:
        place = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
        return list(place), np.fromiter(map(place.__getitem__, cells), np.int64, len(cells))
    import polars as pl

    cells = cells.cast(pl.String)
    cells = cells.fill_null("") if cells.has_nulls() else cells
    distinct = cells.unique(maintain_order=True)
    return distinct.to_list(), cells.cast(pl.Enum(distinct)).to_physical().to_numpy()


def _cast(cells: Cells, kind: type, mark: str | None) -> tuple[Array, Ints, Cells]:
    """The numbers that a library reads as they stand; and the other cells, by position."""
    if isinstance(cells, list):
        with suppress(TypeError, ValueError, OverflowError):
            are_numbers = set(map(type, cells)) <= {int, kind}
            if are_numbers or not re.search("[_.]" if mark == "," else "_", "".join(cells)):
                return np.fromiter(map(kind, cells), kind, len(cells)), np.empty(0, np.int64), []
        return np.zeros(len(cells), kind), np.arange(len(cells)), cells
    is_swapped = mark == "," and cells.dtype.to_python() is str
    plain = cells.str.replace_many([",", "."], [".", ","]) if is_swapped else cells
    numbers = plain.cast(kind, strict=False)
    if numbers.null_count() > cells.null_count() and cells.dtype.to_python() is str:
        numbers = plain.str.strip_chars().cast(kind, strict=False)
    if not numbers.has_nulls():
        return numbers.to_numpy(), np.empty(0, np.int64), []
    odd = np.flatnonzero(numbers.is_null())
    return numbers.fill_null(0).to_numpy(writable=True), odd, cells[odd]


def _marked(cells: Cells) -> list[str]:
    """A sample of the cells of text that have a point or a comma."""
    if isinstance(cells, list):
        return sample_of([c for c in cells if isinstance(c, str) and ("." in c or "," in c)])
    return sample_of(cells.filter(cells.str.contains_any([".", ","])))


def sample_of(cells: Cells) -> list[str]:
    """Cells from all over a batch, as text."""
    if not isinstance(cells, list) and cells.has_nulls():
        cells = cells.drop_nulls()
    item = cells.__getitem__ if isinstance(cells, list) else cells.item
    sample = map(item, range(0, len(cells), len(cells) // _SAMPLE + 1))
    return [text_of(cell) for cell in sample if cell is not None]


def text_of(cell: Any) -> str:
    """A cell of any type as trimmed text. Sixteen bytes that are no text are a UUID."""
    if isinstance(cell, bytes):
        is_uuid = len(cell) == 16 and not re.fullmatch(b"[ -~]*", cell)
        cell = UUID(bytes=cell) if is_uuid else cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell).strip().strip("\0")


def words_of(cells: Cells) -> tuple[list[str], Array]:
    """The distinct cells as tidy text, and each cell's position among them."""
    distinct, places = factorized(cells)
    words, merged = factorized(list(map(_tidy, map(text_of, distinct))))
    return words, places if len(words) == len(distinct) else merged[places]


def _tidy(word: str) -> str:
    if word.isascii() and word.isprintable():
        return word
    return unicodedata.normalize("NFC", _COLOURS.sub("", word)).replace("\u00a0", " ").strip()


def _mask(gaps: Spool, values: Array) -> Array | None:
    """True at the positions in `gaps`; None if there are none."""
    if not gaps.length:
        return None
    missing = mapped(np.zeros_like, bool, np.broadcast_to(False, len(values)))
    missing[gaps.array()] = True
    return missing


class Numbers:
    """A column of numbers. They are whole until one is written with a decimal mark."""

    def __init__(self, title: str, request: Request, neighbours: Sequence[str] = ()) -> None:
        """`neighbours` are cells of the same file, which may show its decimal mark."""
        self.title, self.request, self.neighbours = title, request, neighbours
        self.mark, self.kind = request.decimal, float if request.kind == "signal" else int
        self.missing_words = spelling.MISSING | {text.lower() for text in request.fill}
        self.values, self.gaps = Spool(), Spool()

    @property
    def parser(self) -> type:
        """The type as which Polars may parse the next cells, if they all are such."""
        return self.kind if self.kind is int or self.mark == "." else str

    def add(self, cells: Cells, rows: Ints) -> None:
        """`rows` gives each cell's row, for messages."""
        first = sample_of(cells[:20])
        if isinstance(cells, list) or cells.dtype.to_python() is str:
            mark = self.mark or spelling.evident_mark(first) or "."
            if self.kind is float or any(type(spelling.number(c, mark)) is float for c in first):
                self.kind, self.mark = float, self.mark or self._find_mark(cells, first)
        elif cells.dtype.is_numeric() and not cells.dtype.is_integer() and cells.count():
            self.kind = float
        values, odd, others = _cast(cells, self.kind, self.mark)
        if len(odd):
            distinct, places = factorized(others)
            self.mark = self.mark or self._find_mark(distinct, first)
            numbers = self._numbers(distinct, places, rows[odd])
            if float in map(type, numbers):
                self.kind, values = float, values.astype(np.float64)
            values[odd] = np.array([number or 0 for number in numbers], values.dtype)[places]
            absent = np.array([number is None for number in numbers])[places]
            self.gaps.add(self.values.length + odd[absent])
        self.values.add(narrowed(values) if self.kind is int else values)

    def _numbers(self, distinct: list[Any], places: Array, rows: Ints) -> list[int | float | None]:
        numbers = []
        for place, cell in enumerate(distinct):
            text, mark = text_of(cell), self.mark if self.mark and isinstance(cell, str) else "."
            is_missing = text.lower() in self.missing_words
            numbers.append(None if is_missing else spelling.number(text, mark))
            if numbers[-1] is None and not is_missing:
                cause = f"Row {rows[np.argmax(places == place)]:,} has {shown(text)} among the "
                hint = "Correct it, name it as a missing value with " + option("fill") + _OR_SYMBOLS
                raise DataError(f"{cause}numbers{self.title}.", hint)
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
            name = "comma" if "," in marked[0] else "point"
            cause = f"In the values{self.title}, such as {shown(marked[0])}, the {name} could be "
            cause += "a decimal mark or separate thousands."
            raise doubt(cause, option("decimal", "."), option("decimal", ","))
        return None

    def finish(self) -> Dataset:
        """A great many whole numbers take the smallest type that holds them."""
        values = self.values.array()
        if self.kind is float:
            values[self.gaps.array()] = np.nan
            return Dataset(values)
        values = values if len(values) > spool.HELD else mapped(np.asarray, np.int64, values)
        return Dataset(values, missing=_mask(self.gaps, values))


class Words:
    """A column of text. Only an empty cell is missing, so NA is a word like any other."""

    parser = str

    def __init__(self, title: str, request: Request, numerals: bool = False) -> None:
        """With `numerals`, the result is whole numbers if every word turns out to be one."""
        self.title, self.request, self.numerals = title, request, numerals
        self.codes: dict[str, int] = {}
        self.values, self.gaps = Spool(), Spool()

    def add(self, cells: Cells, rows: Ints) -> None:
        (words, places), known = words_of(cells), self.codes
        absent = {"", *self.request.fill}
        codes = [-1 if word in absent else known.setdefault(word, len(known)) for word in words]
        if len(known) > MAX_SYMBOLS:
            hint = "Choose another column, group rare values, or give " + option("kind", "signal")
            cause = f"There are more than {MAX_SYMBOLS:,} different texts{self.title}, the limit."
            raise LimitError(cause, hint + ".")
        coded = narrowed(np.array(codes, np.int64))[places]
        self.gaps.add(self.values.length + np.flatnonzero(coded < 0))
        self.values.add(coded)

    def finish(self) -> Dataset:
        words = [*self.codes] or [""]
        # Objects are quicker to count, but cannot be memory-mapped.
        fixed = self.values.length > 1 << 24 or max(map(len, words)) == 1
        table = np.array(words, str if fixed else object)
        if self.numerals and all(map(_WHOLE.fullmatch, words)):
            table = np.array([int(re.split("[.,]", word)[0]) for word in words])
        codes = self.values.array()
        values = table[codes] if table.dtype == object else mapped(table.take, table.dtype, codes)
        self._note_doubts()
        return Dataset(values, missing=_mask(self.gaps, values))

    def _note_doubts(self) -> None:
        advice = " as a symbol; if it marks a missing value, name it with " + option("fill") + "."
        spellings = defaultdict(list)
        for word in self.codes:
            spellings[folded(word).rstrip(".")].append(word)
            if len(word) > 1 and word.lower() in spelling.MISSING:
                self.request.note(f"Took {shown(word)}" + advice)
        for words in [w for key, w in spellings.items() if len(key) > 2 and len(w) > 1][:3]:
            self.request.note(f"Took {listed(words)} as different symbols.")


def column_for(
    cells: Cells, title: str, request: Request, neighbours: Sequence[str] = (), events: bool = False
) -> Numbers | Words:
    """The reader that suits these first cells. `events` may mix numbers with words."""
    if request.kind == "symbols":
        return Words(title, request, numerals=True)
    is_text = not request.kind and (_are_events if events else _are_words)(cells, title, request)
    return Words(title, request) if is_text else Numbers(title, request, neighbours)


def _are_events(cells: Cells, title: str, request: Request) -> bool:
    """One word among a few different numbers makes them all words."""
    sample = {cell for cell in sample_of(cells) if cell not in request.fill}
    if len(sample) <= MAX_PLAIN_INTEGERS and spelling.usual_kind(sample) != "text":
        sample = set(map(text_of, factorized(cells)[0][:MAX_SYMBOLS])).difference(request.fill)
    return any(spelling.kind_of(cell) in ("text", "time") or _is_code(cell) for cell in sample)


def _are_words(cells: Cells, title: str, request: Request) -> bool:
    sample = [cell for cell in sample_of(cells) if cell not in request.fill]
    kind = spelling.usual_kind(sample)
    few = len(set(sample)) <= MAX_PLAIN_INTEGERS and all(map(str.isdecimal, sample))
    codes = any(_is_code(cell) and (few or len(cell) >= 20) for cell in sample)
    marks = kind == "missing" and len(set(sample) - {""}) > 1  # as in Morse code
    is_text = codes or marks or kind in ("text", "time")
    dressed = [cell for cell in sample if is_text and _MEASUREMENT.fullmatch(cell)]
    if 2 * len(dressed) > len(sample):  # values such as `21.5 °C` would each become a symbol
        cause = f"The values{title} are numbers with other characters, as in {shown(dressed[-1])}."
        raise DataError(cause, "Save them as plain numbers" + _OR_SYMBOLS)
    return is_text


def _is_code(cell: str) -> bool:
    """Digits that a number would not keep: with a zero in front, or too many for 64 bits."""
    return len(cell) > 1 and cell.isdecimal() and (cell[0] == "0" or len(cell) >= 20)


def gathered(
    batches: Iterable[tuple[Cells, Ints, Ints]], request: Request, events: bool = True
) -> Dataset:
    """Sequences, from batches of their cells, their lengths and their rows."""
    column, ends = None, [np.zeros(1, np.int64)]
    for cells, lengths, rows in batches:
        ends.append(lengths)
        if len(cells):
            column = column or column_for(cells, "", request, events=events)
            column.add(cells, np.repeat(rows, lengths))
    data = column.finish() if column else Dataset(np.empty(0, np.int64))
    return replace(data, bounds=np.cumsum(np.concatenate(ends)))


def as_floats(data: Dataset, every: bool = False) -> Array:
    """Numbers with NaN for each missing one. With none, they keep their type unless `every`."""
    if data.missing is None:
        return mapped(np.asarray, float, data.values) if every else data.values
    return mapped(lambda x, gone: np.where(gone, np.nan, x), float, data.values, data.missing)


def as_codes(data: Dataset, request: Request) -> Dataset:
    """pandas saves codes as 2.0 once one is missing, and NumPy always does."""
    codes = as_whole(data, MAX_PLAIN_INTEGERS) if data.is_signal and not request.kind else None
    if codes is not None:
        note = "The values are all whole, so took them as symbols; for a signal give "
        request.note(note + option("kind", "signal") + ".")
    return data if codes is None else codes
