"""Datetimes from numbers, such as Unix times and a spreadsheet's day numbers."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import as_array
from graphfeed.tables.readings import in_duckdb
from graphfeed.tables.workspace import Workspace

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "D": 86_400 * 10**9}
EXCEL_1970 = 25_569  # the day number of 1970-01-01
YEAR_1, YEAR_10000 = -62_135_596_800 * 10**9, 253_402_300_800 * 10**9  # in nanoseconds
UNIX_SECONDS = range(10**8, 10**10)  # 1973 to 2286


class NumberTimes:
    """Reads one column. It looks over all `chunks` first, so that each gets the same dtype.

    Without a unit, whole numbers stay integers, and Unix seconds with fractions become datetimes.
    """

    def __init__(self, unit: str | None, chunks: Iterable[pa.Array], workspace: Workspace) -> None:
        self._workspace = workspace
        self._epoch = EXCEL_1970 if unit == "excel" else 0
        self._unit = "D" if unit == "excel" else unit or "s"
        fractions, nanoseconds, like_unix = False, False, True
        for cells in chunks:
            whole, fraction = self._split(cells.drop_null())
            fractions |= bool(fraction.any())
            nanoseconds |= bool((self._in_nanoseconds(fraction) % 1000).any())
            like_unix &= bool(((whole >= UNIX_SECONDS.start) & (whole < UNIX_SECONDS.stop)).all())
        self.dated = unit is not None or (fractions and like_unix)
        self._tick = self._unit
        if fractions:
            self._tick = "ns" if nanoseconds or self._unit == "ns" else "us"

    def _split(self, cells: pa.Array) -> tuple[Array, Array]:
        """The whole part and the fraction, from the digits: one float cannot hold both."""
        if cells.type == pa.int64():
            return as_array(cells), np.zeros(len(cells))
        if not len(cells):
            return np.zeros(0, np.int64), np.zeros(0)
        number = "TRY_CAST(cell AS DECIMAL(38, 18))"
        whole = f"coalesce(TRY_CAST(floor({number}) AS BIGINT), {2**63 - 1})"
        fraction = f"coalesce(CAST({number} - floor({number}) AS DOUBLE), 0)"
        query = f"struct_pack(whole := {whole}, fraction := {fraction})"
        parts = in_duckdb(self._workspace, query, cells.cast(pa.large_string()))
        return as_array(parts.field("whole")), as_array(parts.field("fraction"))

    def _in_nanoseconds(self, fraction: Array) -> Array:
        step = 10**6 if self._unit == "D" else 1  # 08:00 is 0.3333..., so days round to 1 ms
        return np.rint(fraction * (NANOSECONDS[self._unit] // step)).astype(np.int64) * step

    def convert(self, cells: pa.Array) -> tuple[Array, Array]:
        """The times, and where a number gives none."""
        whole, fraction = self._split(cells)
        if not self.dated:
            return whole, (fraction != 0) | (whole == 2**63 - 1)
        if self._epoch:  # spreadsheets count a 29 February 1900, as day 60
            whole = whole + (whole < 60) - self._epoch
        unit, tick = NANOSECONDS[self._unit], NANOSECONDS[self._tick]
        limit = (2**63 - 1) // (unit // tick) - 1
        outside = (whole < max(YEAR_1 // unit, -limit)) | (whole >= min(YEAR_10000 // unit, limit))
        ticks = whole * (unit // tick) + self._in_nanoseconds(fraction) // tick
        return ticks.view(f"M8[{self._tick}]"), outside
