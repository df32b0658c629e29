"""Times are integers or datetime64 values, and compare exactly."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from graphfeed.arrays.checks import one_of, refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64
from graphfeed.kernels.jit import Array

EARLIEST, LATEST = -(2**63), 2**63 - 1

TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns", "D", "excel"]
UNITS: tuple[str, ...] = get_args(TimeUnit)
SPREADSHEET_1970 = 25_569  # the day number that spreadsheets give 1970-01-01

# Integer times above this may be Unix time, whose units are a thousandfold apart.
LEAST_UNIX_TIME, SUSPECT_RATIO = 10**8, 500
FOREVER = 2**62  # a time from here on is no date in any unit, but a way to say "after everything"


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
            "use one kind throughout: unit=, on a field or a task, makes datetimes of numbers"
        )


def check_same_scale(times: Mapping[str, Array]) -> None:
    """Refuse integers that are Unix times in different units. The keys say whose they are."""
    typical = {
        owner: float(np.median(values[:: max(len(values) // 1024, 1)]))
        for owner, values in times.items()
        if len(values)
    }
    dates = sorted((t, owner) for owner, t in typical.items() if LEAST_UNIX_TIME < t < FOREVER)
    if dates and dates[-1][0] > SUSPECT_RATIO * dates[0][0]:
        (small, coarser), (large, finer) = dates[0], dates[-1]
        raise ValueError(
            f"the times of {coarser} are about {small:.1e}, and those of {finer} about "
            f"{large:.1e}, as with Unix seconds and milliseconds; use one unit throughout, or "
            "make datetimes of both: unit=, on a field or a task, does that"
        )


def as_datetimes(numbers: Any, unit: TimeUnit, what: str) -> Array:
    """Datetimes from counts of `unit`. Fractions are kept to the microsecond."""
    one_of(unit, UNITS, "unit")
    if not isinstance(numbers, np.ndarray) or numbers.dtype.kind not in "iuf":
        raise TypeError(f"unit= makes datetimes of numbers, and {what} holds none; leave it out")
    own = np.dtype(f"M8[{'D' if unit == 'excel' else unit}]")
    refuse(numbers, ~(abs(numbers.astype(float)) < 2**63), what, "give every row a time")
    whole = numbers if numbers.dtype.kind != "f" else np.floor(numbers)
    times = (whole.astype(INT64) - SPREADSHEET_1970 * (unit == "excel")).view(own)
    if np.array_equal(whole, numbers):
        return times
    # A float's digits give a day number's fraction to the millisecond only.
    fine = finest(own, np.dtype("M8[ms]" if own == "M8[D]" else "M8[us]"))
    fractions = np.rint((numbers - whole) * _ticks_in(own, fine)).astype(INT64)
    return (exact_ticks(times, fine, what) + fractions).view(fine)


def as_ticks(times: Array) -> Array:
    """Times as int64, in their own unit."""
    return times.view(INT64) if times.dtype.kind == "M" else times.astype(INT64, copy=False)


def finest(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype whose ticks measure all of these times and spans exactly."""
    if dtypes[0].kind not in "mM":
        return INT64
    units = ["M8[{1}{0}]".format(*np.datetime_data(dtype)) for dtype in dtypes]
    return np.result_type("M8[D]", *units)  # months and years differ in length


@cache
def _ticks_in(dtype: np.dtype[Any], finer: np.dtype[Any]) -> int:
    if dtype == finer or finer.kind != "M":
        return 1
    return int(np.ones((), dtype).astype(finer).view(INT64))


def floor_to(times: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Times in the ticks of `dtype`, rounded down, and where that is exact.

    They never wrap round.
    """
    own = finest(times.dtype)
    common = finest(own, dtype)
    up, down = _ticks_in(own, common), _ticks_in(dtype, common)
    ticks, exact = as_ticks(times.astype(own, copy=False)), np.ones(len(times), bool)
    if up > 1:
        inside = ticks.clip(-(LATEST // up), LATEST // up)
        exact = inside == ticks
        ticks = np.where(exact, inside * up, np.where(ticks < 0, EARLIEST, LATEST - 1))
    if down > 1:
        ticks, exact = ticks // down, exact & (ticks % down == 0)
    return ticks, exact


def exact_ticks(times: Array, dtype: np.dtype[Any], what: str) -> Array:
    """Times in the ticks of a dtype that is at least as fine."""
    ticks, exact = floor_to(times, dtype)
    refuse(times, ~exact, what, f"it does not fit {dtype}, the graph's finest unit; use a coarser")
    return ticks
