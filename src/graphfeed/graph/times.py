"""Times are integers or datetime64 values, and compare exactly."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.graph.arrays import INT64
from graphfeed.graph.checks import refuse
from graphfeed.graph.columns import Column
from graphfeed.kernels.jit import Array


def check_times(column: Column, what: str) -> None:
    """Refuse a column that does not give each row one time."""
    times = column.values
    if not isinstance(times, np.ndarray) or times.ndim != 1 or times.dtype.kind not in "iuM":
        raise TypeError(f"{what} holds {column.describe()}; give integers or datetime64 values")
    if column.valid is not None and not column.valid.all():
        raise ValueError(f"{what}[{column.valid.argmin()}] is missing; give every row a time")
    if times.dtype.kind == "M" and len(times) and np.isnat(times.min()):
        refuse(times, np.isnat(times), what, "give every row a time")
    if times.dtype == np.uint64:
        refuse(times, times > np.iinfo(INT64).max, what, "give times below 2**63")


def check_same_kind(dtypes: Mapping[str, np.dtype[Any]]) -> None:
    """Refuse integers mixed with datetimes. The keys say whose times they are."""
    owners = {dtype.kind == "M": owner for owner, dtype in dtypes.items()}
    if len(owners) > 1:
        raise TypeError(
            f"{owners[True]} has datetimes and {owners[False]} has integer times; "
            "use one kind throughout"
        )


def as_ticks(times: Array) -> Array:
    """Times as int64, in their own unit."""
    return times.view(INT64) if times.dtype.kind == "M" else times.astype(INT64, copy=False)
