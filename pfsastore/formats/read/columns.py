"""Turn batches of cells into one array of numbers or of text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from pfsastore.arrays import Array, scratch, spans
from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, LimitError, option
from pfsastore.formats.read import spelling
from pfsastore.formats.read.files import UNDECODED, undecoded
from pfsastore.formats.read.request import Request, folded, listed, shown
from pfsastore.formats.read.spool import Spool, narrowed
from pfsastore.limits import MAX_PLAIN_INTEGERS, MAX_SYMBOLS

SAMPLE = 200
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]00?)?")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def sample_of(cells: pl.Series) -> list[str]:
    """Cells from all over a batch, as text."""
    present = cells.drop_nulls()
    return [str(cell).strip() for cell in present[:: len(present) // SAMPLE + 1].to_list()]


def are_missing(cells: pl.Series, words: Collection[str]) -> pl.Series:
    """Which trimmed cells are one of these words, in any letter case."""
    short = (cells.str.len_chars() <= max(map(len, words))).fill_null(False)
    return short & cells.str.to_lowercase().is_in(list(words)) if short.any() else short


class Numbers:
    """A column of numbers. They are whole until one is written with a decimal mark."""

    def __init__(self, title: str, request: Request, neighbours: Sequence[str] = ()) -> None:
        """`neighbours` are cells of the same file, which may show its decimal mark."""
        self.title, self.request, self.neighbours = title, request, neighbours
        self.mark = request.decimal
        self.whole = request.kind != "signal"
        self.spool, self.absent = Spool(), Spool()
        self.any_absent = False

    def add(self, cells: pl.Series, rows: pl.Series) -> None:
        numbers = self._parsed(cells, rows) if cells.dtype == pl.String else cells
        self.whole &= numbers.dtype.is_integer() or numbers.null_count() == len(numbers)
        if self.whole and numbers.dtype in (pl.UInt64, pl.Int128):
            self.whole = numbers.cast(pl.Int64, strict=False).count() == numbers.count()
        if self.whole:
            self.spool.add(narrowed(numbers.fill_null(0).cast(pl.Int64).to_numpy()))
            self.absent.add(numbers.is_null().to_numpy())
            self.any_absent |= numbers.has_nulls()
        else:
            self.spool.add(numbers.cast(pl.Float64).to_numpy())

    def _parsed(self, cells: pl.Series, rows: pl.Series) -> pl.Series:
        numbers = self._cast(cells, plain=True)
        if numbers is not None:
            return numbers
        cells = cells.str.strip_chars(" \t\0\u00a0")
        words = [*spelling.MISSING, *(text.lower() for text in self.request.fill)]
        cells = cells.set(are_missing(cells, words), None)
        numbers = self._cast(cells, plain=True)
        if numbers is not None:
            return numbers
        self.mark = self.mark or self._find_mark(cells)
        pattern = spelling.number_pattern(self.mark or ".") + "|^[-+]?(?i:inf|infinity)$"
        wrong = (~cells.str.contains(pattern)).arg_true()
        if len(wrong):
            raise DataError(
                f"Row {rows[wrong[0]]:,} has {shown(cells[wrong[0]])} among the numbers"
                f"{self.title}.",
                (
                    "Correct it, name it as a missing value with "
                    + option("fill")
                    + ", or give "
                    + option("kind", "symbols")
                    + "."
                ),
            )
        changes = dict.fromkeys(spelling.SPACES + ".,", "") | {self.mark or ".": ".", "\u2212": "-"}
        numbers = self._cast(cells.str.replace_many(changes), plain=False)
        assert numbers is not None
        return numbers

    def _cast(self, cells: pl.Series, plain: bool) -> pl.Series | None:
        """The numbers, if Polars reads every cell. `plain` cells are still as the file has them."""
        if self.whole:
            integers = cells.cast(pl.Int64, strict=False)
            if integers.null_count() == cells.null_count():
                return integers
        floats = cells.cast(pl.Float64, strict=False)
        if floats.null_count() > cells.null_count() or (self.whole and floats.is_nan().any()):
            return None
        if plain and self.mark is None:
            self.mark = self._evident_mark(cells)
            if self.mark is None:
                self._refuse_doubtful_points(cells)
        return None if plain and self.mark == "," else floats

    def _refuse_doubtful_points(self, cells: pl.Series) -> None:
        """1.250 is a decimal, unless semicolons, or a 950 beside it, suggest thousands."""
        pointed = cells.filter(cells.str.contains(".", literal=True))
        if len(pointed) and pointed.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").all():
            uneven = len(pointed) < cells.count() and pointed.str.ends_with("0").any()
            if uneven or self.request.separator == ";":
                raise self._doubt(pointed[0], "point")

    def _doubt(self, cell: str, mark: str) -> DataError:
        return DataError(
            f"In the values{self.title}, such as {shown(cell)}, the {mark} could be a decimal "
            "mark or separate thousands.",
            (
                "Give the decimal mark: "
                + option("decimal", ".")
                + " or "
                + option("decimal", ",")
                + "."
            ),
        )

    def _evident_mark(self, cells: pl.Series) -> str | None:
        if own := spelling.evident_mark(sample_of(cells.head(20))):
            return own
        marked = cells.filter(cells.str.contains("[.,]"))
        own = spelling.evident_mark(sample_of(marked))
        return own or (spelling.evident_mark(self.neighbours) if len(marked) else None)

    def _find_mark(self, cells: pl.Series) -> str | None:
        mark = self._evident_mark(cells)
        doubtful = cells.str.contains(r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$").arg_true()
        if mark is None and len(doubtful):
            raise self._doubt(cells[doubtful[0]], "comma")
        if mark is None:
            self._refuse_doubtful_points(cells)
        return mark

    def finish(self, narrow: bool = True) -> Dataset:
        """With `narrow`, a great many whole numbers take the smallest type that holds them."""
        narrow &= self.absent.is_large
        missing = self.absent.array(bool) if self.any_absent else None
        self.absent.close()
        if self.whole:
            return Dataset(self.spool.array(None if narrow else np.int64), missing=missing)
        values = self.spool.array(np.float64)
        if missing is not None:
            values[: len(missing)][missing] = np.nan
        return Dataset(values)


class Words:
    """A column of text. Only an empty cell is missing, so NA is a word like any other."""

    def __init__(
        self, title: str, fill: Sequence[str] = (), most: int | None = MAX_SYMBOLS
    ) -> None:
        self.title, self.fill, self.most = title, {"", *fill}, most
        self.codes: dict[str, int] = {}
        self.spool = Spool()
        self.any_absent = False
        self.numerals = False
        """Whether to give whole numbers if every word turns out to be one."""

    def add(self, cells: pl.Series, rows: pl.Series) -> None:
        cells = cells.cast(pl.String).fill_null("")
        distinct = cells.unique(maintain_order=True)
        for cell in distinct.filter(distinct.str.contains(UNDECODED)):
            raise undecoded(f"The text {shown(cell)} in row {rows[cells.index_of(cell) or 0]:,}")
        codes = list(map(self._code, distinct.to_list()))
        self.any_absent |= -1 in codes
        places = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        self.spool.add(narrowed(np.array(codes, np.int64))[places])

    def _code(self, cell: str) -> int:
        if cell in self.codes:
            return self.codes[cell]
        word = unicodedata.normalize("NFC", _COLOURS.sub("", cell)).strip().strip("\0")
        word = word.replace("\u00a0", " ")
        if word in self.fill:
            return -1
        if len(self.codes) == self.most and word not in self.codes:
            raise LimitError(
                f"There are more than {self.most:,} different texts{self.title}, which is the "
                "limit for symbols.",
                (
                    "Choose another column, group rare values, or for numbers give "
                    + option("kind", "signal")
                    + "."
                ),
            )
        return self.codes.setdefault(word, len(self.codes))

    def finish(self) -> Dataset:
        words = [*self.codes] or [""]
        # Objects are quicker to count, but cannot be memory-mapped.
        fixed = self.spool.length > 1 << 24 or max(map(len, words)) == 1
        table = np.array(words, str if fixed else object)
        if self.numerals and all(map(_WHOLE.fullmatch, words)):
            fixed, table = True, np.array([int(re.split("[.,]", word)[0]) for word in words])
        if not self.any_absent:
            return Dataset(self.spool.array(table=table), notes=self._notes())
        codes = self.spool.array()
        values = scratch(len(codes), table.dtype) if fixed else np.empty(len(codes), object)
        missing = scratch(len(codes), bool)
        for start, stop in spans(len(codes)):
            values[start:stop], missing[start:stop] = (
                table[codes[start:stop]],
                codes[start:stop] < 0,
            )
        return Dataset(values, missing=missing, notes=self._notes())

    def _notes(self) -> tuple[str, ...]:
        doubtful = (w for w in self.codes if len(w) > 1 and w.lower() in spelling.MISSING)
        notes = [
            (
                f"Took {shown(word)} as a symbol; if it marks a missing value, name it with "
                + option("fill")
                + "."
            )
            for word in doubtful
        ]
        spellings = defaultdict(list)
        for word in self.codes:
            spellings[folded(word).rstrip(".")].append(word)
        alike = [words for key, words in spellings.items() if len(key) > 2 and len(words) > 1]
        return (*notes, *(f"Took {listed(words)} as different symbols." for words in alike[:3]))


class Flags:
    """A column that the file itself types as true or false."""

    def __init__(self) -> None:
        self.numbers = Numbers("", Request())

    def add(self, cells: pl.Series, rows: pl.Series) -> None:
        self.numbers.add(cells.cast(pl.Int8), rows)

    def finish(self) -> Dataset:
        numbers = self.numbers.finish()
        return Dataset(numbers.values.astype(bool), missing=numbers.missing)


Column = Numbers | Words | Flags


def column_for(
    cells: pl.Series,
    title: str,
    request: Request,
    neighbours: Sequence[str] = (),
    events: bool = False,
) -> Column:
    """The reader that suits these first cells of text. `events` may mix numbers with words."""
    sample = [cell for cell in sample_of(cells) if cell not in request.fill]
    if request.kind == "signal":
        return Numbers(title, request, neighbours)
    if request.kind == "symbols":
        symbols = Words(title, request.fill)
        symbols.numerals = True
        return symbols
    if events:
        words = cells.filter(~cells.str.contains(r"^\s*(0|-?[1-9][0-9]{0,17})?\s*$"))
        others = [cell for cell in sample_of(words) if cell not in request.fill]
        is_text = any(spelling.kind_of(c) in ("text", "time") or c.isdecimal() for c in others)
    else:
        padded = any(re.fullmatch(r"0[0-9]+", cell) for cell in sample)
        codes = (
            padded and len(set(sample)) <= MAX_PLAIN_INTEGERS and all(map(str.isdecimal, sample))
        )
        codes |= any(len(cell) >= 20 and cell.isdecimal() for cell in sample)  # floats would round
        kind = spelling.usual_kind(sample)
        marks = kind == "missing" and len(set(sample) - {""}) > 1  # as in Morse code
        is_text = codes or marks or kind in ("text", "time")
        if is_text and not codes:
            _refuse_measurements(sample, title)
    return Words(title, request.fill) if is_text else Numbers(title, request, neighbours)


def _refuse_measurements(sample: Sequence[str], title: str) -> None:
    """Values such as `21.5 °C` or `$3.20` would each become a symbol."""
    dressed = [
        cell
        for cell in sample
        if re.fullmatch(r"[-(]?[$€£¥<>]? ?-?\d[\d, ]*[.,]\d+ ?[^\d.]{0,6}", cell)
    ]
    if 2 * len(dressed) > len(sample):
        odd = next(cell for cell in dressed if spelling.kind_of(cell) == "text")
        raise DataError(
            f"The values{title} are numbers with other characters, such as {shown(odd)}.",
            ("Save them as plain numbers, or give " + option("kind", "symbols") + "."),
        )


def as_floats(column: Dataset) -> Array:
    if column.missing is None:
        return column.values
    return np.where(column.missing, np.nan, column.values)
