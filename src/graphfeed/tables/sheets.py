"""Spreadsheets, read by calamine."""

import csv
import warnings
from pathlib import Path

from graphfeed.arrays.checks import listed
from graphfeed.arrays.extras import require

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def copy_as_csv(path: Path, sheet: str | None, copy: Path) -> None:
    """Write a sheet's cells as text, so that they are read by the rules of a text file."""
    calamine = require("python_calamine", "excel")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book, warnings.catch_warnings():
            # New versions ask for an option that old ones lack. Its ranges go unused here.
            warnings.filterwarnings("ignore", ".*load_merged_cells", DeprecationWarning)
            names = book.sheet_names
            if sheet is None:
                names = [name for name in names if book.get_sheet_by_name(name).height] or names[:1]
                sheet = names[0] if len(names) == 1 else None
            if sheet not in names:
                raise ValueError(f"{path} has the sheets {listed(names)}; give one as sheet=")
            rows = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise ValueError(f"{path} cannot be read as a spreadsheet: {error}") from None
    with copy.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()  # a sheet keeps every number as a float
    return f"{cell:.0f}" if whole else str(cell)
