"""A time column of numbers, such as Unix times and a spreadsheet's day numbers."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from graphfeed.arrays.times import LATEST, Counts, TimeUnit, split_numbers
from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import as_array
from graphfeed.tables.readings import in_duckdb
from graphfeed.tables.workspace import Workspace

UNIX_SECONDS = range(10**8, 10**10)  # 1973 to 2286
FIRST_DAY = np.datetime64("0001-01-01")
LAST_DAY = np.datetime64("9999-12-31")


class NumberTimes:
    """Reads one column. It looks over all `chunks` first, so that each gets the same dtype.

    Without a unit, whole numbers stay integers, and Unix seconds with fractions become datetimes.
    """

    def __init__(
        self, unit: TimeUnit | None, chunks: Iterable[pa.Array], workspace: Workspace
    ) -> None:
        self._workspace = workspace
        self._unit: TimeUnit = unit or "s"
        dtypes = set()
        has_fractions = False
        like_unix = True
        for cells in chunks:
            counts = self._split(cells.drop_null())
            dtypes.add(counts.exact_dtype(self._unit))
            has_fractions |= bool(counts.fraction.any())
            in_range = (counts.whole >= UNIX_SECONDS.start) & (counts.whole < UNIX_SECONDS.stop)
            like_unix &= bool(in_range.all())
        self._dtype = np.result_type(*dtypes)
        self.dated = unit is not None or (has_fractions and like_unix)

    def convert(self, cells: pa.Array) -> tuple[Array, Array]:
        """The times, and where a number gives none."""
        counts = self._split(cells)
        if not self.dated:
            return counts.whole, (counts.fraction != 0) | (counts.whole == LATEST)
        times, bad = counts.as_datetimes(self._unit, self._dtype)
        if self._dtype != "M8[ns]":  # a date beyond these years comes of a wrong unit
            bad |= (times < FIRST_DAY) | (times >= LAST_DAY + 1)
        return times, bad

    def _split(self, cells: pa.Array) -> Counts:
        """Text and decimals are split by their digits, since one float cannot hold them all."""
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return split_numbers(as_array(cells))
        if not len(cells):
            return split_numbers(np.zeros(0, np.int64))
        number = "TRY_CAST(cell AS DECIMAL(38, 18))"
        whole = f"coalesce(TRY_CAST(floor({number}) AS BIGINT), {LATEST})"
        fraction = f"coalesce(CAST({number} - floor({number}) AS DOUBLE), 0)"
        query = f"struct_pack(whole := {whole}, fraction := {fraction})"
        parts = in_duckdb(self._workspace, query, cells.cast(pa.large_string()))
        return Counts(as_array(parts.field("whole")), as_array(parts.field("fraction")))
