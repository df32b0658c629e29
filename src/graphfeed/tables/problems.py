"""Bad cells are counted over a whole pass, and then stop the build or drop their rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import shown
from graphfeed.tables.column_names import KeyName
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import DroppedEdgesWarning


@dataclass
class Finding:
    """The cells of one column that have one fault."""

    first: str  # where the first one stands, and what is wrong with it
    mend: str
    count: int = 0

    def __str__(self) -> str:
        return f"{self.first} ({self.count:,} in all)"


class Problems:
    """The bad cells of one table.

    With `dropped`, which has a flag a row, a bad cell sets its row's flag and raises no error.
    """

    def __init__(self, source: Source, dropped: Array | None = None) -> None:
        self.source = source
        self.may_drop = False  # whether `bad_rows` would apply
        self.dropped = dropped
        self.reports: list[str] = []
        self.no_edge: Array | None = None  # rows with a null end, whose other cells do not matter
        self._found: dict[tuple[KeyName, str], Finding] = {}

    @classmethod
    def of_edges(cls, source: Source, drops: bool) -> "Problems":
        """For cells that `bad_rows` applies to. `drops` is whether it says to drop their rows."""
        dropped = source.workspace.space.allocate(source.rows, np.dtype(bool)) if drops else None
        problems = cls(source, dropped)
        problems.may_drop = True
        return problems

    def warn_of_dropped(self, table: str) -> None:
        """Have the build report the rows that were dropped, if any were."""
        if self.dropped is not None and (count := int(np.count_nonzero(self.dropped))):
            self.source.workspace.warnings.append(DroppedEdgesWarning(table, count, self.reports))

    def note(
        self,
        column: KeyName,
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
            advice = mend if isinstance(mend, str) else mend(at[0])
            self._found[column, fault] = Finding(first, advice)
        self._found[column, fault].count += len(at)

    def settle(self) -> None:
        """Raise for what a pass has found, unless its rows are to be dropped."""
        findings = list(self._found.values())
        self._found = {}
        if self.dropped is not None:
            self.reports += map(str, findings)
        elif findings:
            option = ", or give bad_rows='drop'" if self.may_drop else ""
            raise ValueError("\n".join(f"{each}; {each.mend}{option}" for each in findings))


class Unnoted(Problems):
    """For a first pass. The build reads the column again, and reports bad cells then."""

    def note(self, *_: Any, **__: Any) -> None:
        """Pass over them."""
