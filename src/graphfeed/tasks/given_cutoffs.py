"""Read the one time at which a user divides rows: `split_at`, `at=` and `before=`."""

import re
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_moment
from graphfeed.arrays.columns import Column
from graphfeed.arrays.spellings import read_iso_time
from graphfeed.arrays.times import check_same_kind, check_times, floor_to
from graphfeed.kernels.jit import Array

_YEAR_MONTH_OR_HOUR = re.compile(r"\d{4}(-\d\d(-\d\d[ T]\d\d)?)?")


def as_cutoff(given: Any, unit: np.dtype[Any], what: str) -> Array:
    """An array of the one time, checked against a graph whose times have this unit."""
    if isinstance(given, str):
        # NumPy alone would take "20240301" for a year, which is after every row.
        is_coarse = _YEAR_MONTH_OR_HOUR.fullmatch(given)
        given = np.datetime64(given) if is_coarse else read_iso_time(given, what)
    cutoff = np.array([as_moment(given)])
    check_times(Column.of(cutoff), what)
    check_same_kind({"the graph": unit, f"{what}=": cutoff.dtype})
    return cutoff


def first_tick(cutoff: Array, unit: np.dtype[Any]) -> int:
    """The first tick of this unit that is not earlier than the cut-off."""
    (tick,), (is_exact,) = floor_to(cutoff, unit)
    return int(tick) if is_exact else int(tick) + 1
