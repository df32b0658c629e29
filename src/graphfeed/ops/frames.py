"""Rows as users hold them in memory, read without Arrow: a request has only microseconds."""

import datetime
from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, listed

_SINGLE_VALUES = (str, int, float, bytes, type(None), datetime.date, np.generic, Number)


class Frame(NamedTuple):
    """Columns by name, as they were given. `what` names the frame in errors."""

    size: int
    columns: Mapping[str, Any]
    what: str

    def has(self, names: tuple[str, ...]) -> bool:
        """Whether it has all of these columns, and they are not none."""
        return bool(names) and all(name in self.columns for name in names)

    def either(self, own: tuple[str, ...], default: tuple[str, ...]) -> tuple[str, ...]:
        """The names that the graph's table had, unless the frame has only the default ones."""
        return default if self.has(default) and not self.has(own) else own

    def column(self, name: str, mend: str = "give it") -> Any:
        """A column that it must have."""
        if name not in self.columns:
            found = f"only {listed(self.columns)}" if self.columns else "no columns"
            raise ValueError(f"{self.what} lack the column {name!r}, and have {found}; {mend}")
        return self.columns[name]


def is_frame(given: Any) -> bool:
    """Whether these are rows in memory, and not a table to read."""
    if isinstance(given, list | tuple):
        return all(isinstance(row, Mapping) for row in given)
    if isinstance(given, Mapping | int | np.integer):
        return True
    return hasattr(given, "iloc") or (hasattr(given, "__len__") and hasattr(given, "schema"))


def as_frame(given: Any, what: str) -> Frame:
    """From a dict of one row's values or of columns, a list of rows, or a frame.

    A number stands for so many rows without columns.
    """
    if type(given) is Frame:
        return given
    if type(given) is not dict:
        if not is_frame(given):
            raise TypeError(
                f"{what} are a {type(given).__name__}; give a dict of values or of columns, a list "
                "of dicts, or a pandas, Polars or Arrow frame"
            )
        if isinstance(given, int | np.integer):
            return Frame(as_int(given, what), {}, what)
        given = _as_dict(given)
    if any(isinstance(value, _SINGLE_VALUES) for value in given.values()):
        return Frame(1, {name: [value] for name, value in given.items()}, what)
    lengths = {name: _length(values) for name, values in given.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"the columns of {what} differ in length ({lengths}); give one value a row"
        )
    return Frame(next(iter(lengths.values()), 0), given, what)


def _length(values: Any) -> int:
    return values.shape[0] if hasattr(values, "tocsr") else len(values)


def _as_dict(given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, list | tuple):
        names = dict.fromkeys(name for row in given for name in row)
        return {name: [row.get(name) for row in given] for name in names}
    if hasattr(given, "iloc"):
        if given.ndim == 1:  # one row of a frame
            return given.to_dict()
        given = given.reset_index() if any(given.index.names) else given
    return {name: given[name] for name in getattr(given, "column_names", given.columns)}
