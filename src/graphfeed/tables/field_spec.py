"""What users say of one column."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np

from graphfeed.arrays.checks import listed, one_of
from graphfeed.arrays.times import UNITS, TimeUnit
from graphfeed.remote.url import PathOrUrl
from graphfeed.tables.column_names import Name, as_name
from graphfeed.tables.mappings import from_mapping

FieldKind: TypeAlias = Literal["number", "vector", "category", "text", "time", "bool"]
KINDS: tuple[str, ...] = get_args(FieldKind)


@dataclass(frozen=True)
class Field:
    """How to make one column of the graph.

    Args:
        source: The table's column, or a list of them to stack into a matrix. The default is the
            column with this field's name.
        kind: `"number"`, `"vector"`, `"category"`, `"text"`, `"time"` or `"bool"`. The default
            follows from the cells.
        dtype: For numbers, vectors and stacks.
        sep: What separates the values in a cell that holds several.
        format: A `strptime` pattern for times.
        unit: Makes datetimes of numbers: `"s"`, `"ms"`, `"us"`, `"ns"` or `"D"` since 1970, or
            `"excel"` for a spreadsheet's day numbers.
        file: Take the values from this file instead, which has a row for each of the table's: a
            `.npy` array, or a table without a header.
        trim: Whether text from a text file loses the blanks round it.
        values: Take these values instead: any column that `NodeSet` accepts.
    """

    source: Name | list[Name] | None = None
    _: KW_ONLY
    kind: FieldKind | None = None
    dtype: Any = None
    sep: str | None = None
    format: str | None = None
    unit: TimeUnit | None = None
    file: PathOrUrl | None = None
    trim: bool = True
    values: Any = None

    def __post_init__(self) -> None:
        if self.kind is not None:
            one_of(self.kind, KINDS, "kind")
        if self.format is not None:
            self._imply_kind("format", "time")
        if self.unit is not None:
            one_of(self.unit, UNITS, "unit")
            if self.format is not None:
                raise ValueError("unit is for numbers, and format for written dates; give one")
            self._imply_kind("unit", "time")
        if self.dtype is not None:
            import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)

            object.__setattr__(self, "dtype", np.dtype(self.dtype))
            if self.dtype.kind not in "iuf" and self.dtype.name != "bfloat16":
                raise ValueError(f"dtype is {self.dtype}; give an integer or a float type")
            self._imply_kind("dtype", "number", "vector")
        if self.sep is not None and (not isinstance(self.sep, str) or not self.sep):
            raise ValueError(f"sep is {self.sep!r}; give the text between the values")
        if isinstance(self.source, list | tuple):
            object.__setattr__(self, "source", [as_name(name, "source") for name in self.source])
            if not self.source or self.kind not in (None, "number") or self.sep:
                raise ValueError("a list of sources stacks one or more columns of single numbers")
        elif self.source is not None:
            as_name(self.source, "source")

    def _imply_kind(self, option: str, *kinds: FieldKind) -> None:
        """An option goes with these kinds only. The first is the default."""
        kind = one_of(self.kind or kinds[0], kinds, f"with {option}, kind")
        object.__setattr__(self, "kind", kind)

    @property
    def sources(self) -> list[Name]:
        """The columns of its own table that it reads."""
        if self.file is not None or self.source is None:
            return []
        return self.source if isinstance(self.source, list) else [self.source]


def as_field(name: str, given: Any) -> Field:
    """The field of the column `name`, from any of the forms that `columns=` takes."""
    if isinstance(given, Mapping):
        given = from_mapping(Field, given, f"column {name!r}")
    elif isinstance(given, str):
        try:
            given = Field(kind=cast(FieldKind, given)) if given in KINDS else Field(dtype=given)
        except (TypeError, ValueError):
            raise ValueError(
                f"column {name!r} is given as {given!r}; give a dtype or one of {listed(KINDS)}, "
                f"or {{'source': {given!r}}} to rename a column"
            ) from None
    elif not isinstance(given, Field):
        given = Field(given)
    own = given.source is None and given.file is None and given.values is None
    return replace(given, source=name) if own else given
