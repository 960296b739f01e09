"""Excel and OpenDocument sheets: read by way of text, with each cell's own type kept beside it; and written."""

import csv
import datetime
import io
import math
import re
import tempfile
import traceback
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from typing import IO, Any

import numpy as np
import pandas as pd

from beliefnet.io.delimited import TextSheet
from beliefnet.io.options import Options
from beliefnet.wording import plural

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS, LARGEST_WHOLE_NUMBER = 2**20, 2**14, 32_767, 10**15 - 1
FIRST_DAY = 1900, 3, 1  # Excel counts a 29 February 1900
TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class WorkbookSheet(TextSheet):
    """A workbook's sheet is read as text with one line for each row, so that titles and headers are found alike."""

    def __init__(self, rows: list[list[Any]], options: Options) -> None:
        self._rows, text = rows, io.StringIO()
        csv.writer(text, delimiter="\t").writerows(map(_as_text, row) for row in rows)
        super().__init__(text.getvalue().encode(), replace(options, separator="\t", is_workbook=True))

    def originals(self, columns: Collection[int], *, as_text: bool = False) -> dict[int, pd.Series]:
        rows = [self._rows[self.first_line - 1 + row] for row in np.flatnonzero(~self._is_blank).tolist()]
        return {j: pd.Series([_as_value(row[self.span[j]]) for row in rows], dtype=object) for j in columns}


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).splitlines())
    return re.sub(r"\.\d{3}(?!\d)", r"\g<0>0", str(_as_value(cell)))  # never thousands


def _as_value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= LARGEST_WHOLE_NUMBER:
        return int(cell)
    return None if cell == "" else cell


class _AllDigits(float):
    """XlsxWriter formats a number with 16 digits, and some floats need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self)).upper()


def write_workbook(file: IO[bytes], frame: pd.DataFrame, has_header: bool) -> None:
    if len(frame) >= MOST_ROWS or frame.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"A sheet cannot hold {plural(len(frame), 'row')} of {plural(frame.shape[1], 'column')}. Write a .csv file."
        )
    import xlsxwriter

    rows = [list(map(str, frame.columns))] * has_header + frame.astype(object).where(
        frame.notna(), None
    ).values.tolist()
    packed = io.BytesIO()  # a ZIP file that meets a full disk complains again when it is collected
    try:
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch}) as book,
        ):
            sheet = book.add_worksheet()
            formats = {kind: book.add_format({"num_format": text}) for kind, text in TIME_FORMATS.items()}
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if cell is not None and (fault := _write_cell(sheet, number, column, cell, formats)):
                        place = xlsxwriter.utility.xl_rowcol_to_cell(number, column)
                        raise ValueError(
                            f"Cell {place} (row {number + 1}, column {frame.columns[column]!r:.80}) holds {fault}, "
                            "which a sheet cannot. Write a .csv file."
                        )
    except xlsxwriter.exceptions.FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)  # closes its ZIP file while `packed` is open
        raise error.args[0] from None
    file.write(packed.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[Any, Any]) -> str | None:
    """Text is never a formula or a link, and what Excel would round becomes text. Gives what could not be written."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, float) and math.isinf(cell):
        return "an infinite number"
    elif isinstance(cell, float) or (isinstance(cell, int | Decimal) and len(Decimal(cell).as_tuple().digits) <= 15):
        sheet.write_number(row, column, _AllDigits(cell))
    elif (kind := next((kind for kind in formats if isinstance(cell, kind)), None)) and _is_excel_time(cell):
        sheet.write_datetime(row, column, cell, formats[kind])
    elif len(text := str(cell)) > MOST_CHARACTERS:
        return f"{len(text):,} characters, over {MOST_CHARACTERS:,}"
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
    return None


def _is_excel_time(cell: Any) -> bool:
    is_early = isinstance(cell, datetime.date) and cell.timetuple()[:3] < FIRST_DAY
    is_finer = getattr(cell, "microsecond", 0) % 1000 or getattr(cell, "nanosecond", 0)
    return not (is_early or is_finer or getattr(cell, "tzinfo", None))
