"""Bad cells are counted over a whole pass, and then stop the build or drop their rows."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import shown
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import Name


class Problems:
    """The bad cells of one table. `dropped`, if given, has a flag a row, and takes the place of
    the error."""

    def __init__(self, source: Source, dropped: Array | None = None) -> None:
        self.source, self.dropped = source, dropped
        self.reports: list[str] = []
        self.no_edge: Array | None = None  # rows with a null end, whose other cells do not matter
        self._found: dict[tuple[Name, str], tuple[str, str, int]] = {}

    def note(
        self,
        column: Name,
        bad: Array,
        cells: pa.Array,
        rows: Callable[[Array], Array],
        fault: str,
        mend: str | Callable[[int], str],
    ) -> None:
        """Record the `cells` that `bad` marks. `rows` gives the table's rows of cell numbers."""
        if not bad.any():
            return
        at = np.flatnonzero(bad)
        if self.no_edge is not None:
            at = at[~self.no_edge[rows(at)]]
            if not len(at):
                return
        if self.dropped is not None:
            self.dropped[rows(at)] = True
        if (column, fault) not in self._found:
            where = self.source.where(int(rows(at[:1])[0]))
            first = f"{where}, column {column!r}: {shown(cells, int(at[0]))} {fault}"
            self._found[column, fault] = first, mend if isinstance(mend, str) else mend(at[0]), 0
        first, mend, count = self._found[column, fault]
        self._found[column, fault] = first, mend, count + len(at)

    def settle(self) -> None:
        """Raise for what a pass has found, unless its rows are to be dropped."""
        found, self._found = self._found.values(), {}
        lines = [(f"{first} ({count:,} in all)", mend) for first, mend, count in found]
        if self.dropped is not None:
            self.reports += [line for line, _ in lines]
        elif lines:
            option = ", or give bad_rows='drop'" * hasattr(self.source.table, "bad_rows")
            raise ValueError("\n".join(f"{line}; {mend}{option}" for line, mend in lines))
