"""LabVIEW measurement files (.lvm): a header that states how the table below it is written."""

import re
from dataclasses import replace

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError
from pfsastore.formats.read.files import SPACED_COMMENT, File
from pfsastore.formats.read.request import Request
from pfsastore.formats.read.rows import text_table
from pfsastore.formats.read.spelling import number
from pfsastore.formats.read.table_layout import Layout, split
from pfsastore.formats.read.tables import read_table


def read_lvm(file: File, request: Request) -> Dataset:
    """The first column, X_Value, is empty if the samples are Delta_X apart."""
    start = next((i for i, line in enumerate(file.head, 1) if re.match('"?X_Value', line)), None)
    if start is None:
        raise DataError(
            "This LabVIEW file has no row of names that starts with X_Value.",
            "Save it with headers.",
        )
    header = "\n".join(file.head[:start])
    separator = (
        request.separator or (re.findall(r'(?m)^"?X_Value"? *([\t,;])', header) or ["\t"])[0]
    )
    *above, names = split(file.head[:start], separator)
    stated = {row[0]: row[1] for row in above if len(row) > 1}
    decimal = request.decimal or {".": ".", ",": ","}.get(stated.get("Decimal_Separator", ""))
    step = number(stated.get("Delta_X", "").replace(",", "."), ".")
    has_one_step = all(len(set(row[1:])) == 1 for row in above if row[:1] == ["Delta_X"])
    kinds = ("number",) * len(names)
    rate = 1 / step if step and has_one_step else None
    layout = Layout(separator, tuple(names), True, start, kinds, SPACED_COMMENT, 0, rate)
    _refuse_segments(file, start)
    kind = request.kind or "signal"
    return read_table(text_table(file, layout), replace(request, decimal=decimal, kind=kind))


def _refuse_segments(file: File, start: int) -> None:
    row = 1
    for block in file.blocks():
        for found in re.finditer(r"\nChannels\b", block):
            if (line := row + block.count("\n", 0, found.end())) > start:
                raise DataError(
                    f"A second table starts in row {line:,}, with its own header.",
                    "Save the file with one header only.",
                )
        row += block.count("\n")
