"""The ways to read text as numbers, booleans or times, and which one a whole column takes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.tables.cells import null_where, shown, trimmed
from graphfeed.tables.workspace import Workspace

SAMPLE = 1000
MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]
GROUPING = " \u00a0\u202f'"  # between thousands, besides a point or a comma
# Not zones such as BST, which name several.
ISO_TIME = r"\d{4}[-/]\d\d?[-/]\d\d?([ T][\d:.]+ ?(Z|UTC|GMT|[+-][\d:]+)?)?"
DATE = r"(\d\d?|[a-z]{3,9})[ ./-](\d\d?|[a-z]{3,9}),?[ ./-](\d\d|\d{4})( .*)?"
YEAR_FIRST = r"(\d\d|\d{4})[./-]\d\d?[./-]\d\d?( .*)?"
CODE = r"^(0\d+|0[xX][0-9a-fA-F]+|\+\d{6,})$"  # a number would not give these back
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
DATES = {
    "day first": [f"%d{sep}%m{sep}{year}" for sep in "/.-" for year in ("%y", "%Y")],
    "month first": [f"%m{sep}%d{sep}{year}" for sep in "/-" for year in ("%y", "%Y")],
    "year first": [f"{year}{sep}%m{sep}%d" for sep in "/-." for year in ("%y", "%Y")[sep == "." :]],
    "month by name": [
        pattern.replace("%b", month)
        for pattern in ("%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
        for month in ("%b", "%B")
    ],
}


class Reading(NamedTuple):
    """`parse` gives null for a cell that it cannot read. Rivals may read one cell differently."""

    name: str
    parse: Callable[[pa.Array], pa.Array]
    rivalry: str | None = None  # the option that settles it
    digits: Callable[[pa.Array], pa.Array] | None = None  # of a number, before a float rounds it


def without_missing(cells: pa.Array) -> pa.Array:
    """Trimmed text, with a null for each of the usual ways to write "no value"."""
    cells = trimmed(cells)
    return null_where(cells, pc.is_in(pc.ascii_lower(cells), pa.array(MISSING, cells.type)))


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return null_where(cells, pc.invert(pc.match_substring_regex(cells, f"(?i)^({pattern})$")))


def whole_numbers(cells: pa.Array) -> pa.Array:
    """Text as int64, with a null for each cell that is not one."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    wide = _matching(cells, r"[+-]?[0-9]{1,19}").cast(pa.decimal128(20))
    return null_where(wide, pc.greater(pc.abs(wide), pa.scalar(2**63 - 1))).cast(pa.int64())


def _decimals(cells: pa.Array, point: str, thousands: str, exact: bool) -> pa.Array:
    if exact and pc.any(pc.greater(pc.binary_length(cells), 15)).as_py():
        long_integer = pc.match_substring_regex(cells, r"^[+-]?[0-9]{16,}$")
        cells = null_where(cells, long_integer)  # a float would round it
    if point == ".":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    return _digits(cells, point, thousands).cast(pa.float64())


def _digits(cells: pa.Array, point: str, thousands: str) -> pa.Array:
    """Numbers as plain text, with a decimal point and no thousands marks."""
    marks = f"[{thousands}{GROUPING}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+"
    number = f"(({whole})([{point}][0-9]*)?|[{point}][0-9]+)(e[+-]?[0-9]+)?"
    digits = pc.replace_substring_regex(
        _matching(cells, f"[+-]?({number}|inf|infinity)"), marks, ""
    )
    return pc.replace_substring(digits, point, ".")


def _booleans(cells: pa.Array, true: list[str], false: list[str]) -> pa.Array:
    found = pc.index_in(pc.ascii_lower(cells), pa.array(true + false, pa.large_string()))
    return pc.less(found, len(true))


def in_duckdb(
    workspace: Workspace, expression: str, cells: pa.Array, *parameters: object
) -> pa.Array:
    """A SQL expression of `cell`, for each of the cells."""
    with workspace.database.cursor() as cursor:
        cursor.execute("SET TimeZone = 'UTC'")
        cursor.register("cells", pa.table({"cell": cells}))
        result = cursor.sql(f"SELECT {expression} FROM cells", params=list(parameters) or None)
        return result.to_arrow_table().column(0).combine_chunks()


def _iso_times(workspace: Workspace, cells: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.timestamp("us"))
    cells = _matching(cells, ISO_TIME)
    cells = null_where(cells, pc.match_substring_regex(cells, r":[0-9]{2}\.[0-9]{6}0*[1-9]"))
    return in_duckdb(workspace, "TRY_CAST(cell AS TIMESTAMPTZ)", cells).cast(pa.timestamp("us"))


def _nanosecond_times(cells: pa.Array) -> pa.Array:
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.timestamp("ns", zone)).cast(pa.timestamp("ns"))
    return pa.nulls(len(cells), pa.timestamp("ns"))


def _formatted_times(
    workspace: Workspace, formats: list[str], shape: str, cells: pa.Array
) -> pa.Array:
    cells = _matching(cells, shape)
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.timestamp("us"))
    try:
        times = in_duckdb(workspace, "try_strptime(cell, ?)", cells, formats)
    except duckdb.InvalidInputException as error:
        raise ValueError(f"the time format is not valid: {error}") from None
    return times.cast(pa.timestamp(times.type.unit))


def readings_for(
    kind: str | None,
    workspace: Workspace,
    decimal: str | None,
    separator: str | None,
    format: str | None,
    exact: bool,
) -> list[Reading]:
    """The readings of one kind of field, the preferred first. With no kind, those of all kinds.

    With `exact`, no long integer is read through a float.
    """
    if format is not None:
        return [
            Reading(f"a time like {format}", partial(_formatted_times, workspace, [format], ".*"))
        ]
    # In a file cut at commas, 1.234 is never a thousand; 1,234 can be either anywhere.
    point = partial(_decimals, point=".", thousands=",", exact=exact)
    thousands = "." * (separator == ";" or decimal == ",")
    comma = partial(_decimals, point=",", thousands=thousands, exact=exact)
    point_digits = partial(_digits, point=".", thousands=",")
    comma_digits = partial(_digits, point=",", thousands=thousands)
    option = "decimal='.' or decimal=','"
    numbers = [Reading("a number", whole_numbers, digits=whole_numbers)]
    numbers += [Reading("a number", point, option, point_digits)] * (decimal != ",")
    numbers += [Reading("a number with a decimal comma", comma, option, comma_digits)] * (
        decimal != "."
    )
    times = [
        Reading("a time", partial(_iso_times, workspace)),
        Reading("a time in nanoseconds", _nanosecond_times),
    ]
    for name, dates in DATES.items():
        formats = [date + clock for clock in CLOCKS for date in dates]
        parse = partial(
            _formatted_times, workspace, formats, YEAR_FIRST if name == "year first" else DATE
        )
        times.append(Reading(f"a date, {name}", parse, "a format such as '%d/%m/%Y'"))
    if kind == "bool":
        words = {"true": ["true", "t", "yes", "y", "1"], "false": ["false", "f", "no", "n", "0"]}
        return [Reading("true or false", partial(_booleans, **words))]
    if kind is not None:
        return [*numbers, *times] if kind == "time" else numbers
    boolean = Reading("true or false", partial(_booleans, true=["true"], false=["false"]))
    return [*numbers, boolean, *times]


def has_codes(column: Iterator[pa.Array]) -> bool:
    """Whether any cell is like 007 or a phone number."""
    suspects = (cells for cells in column if pc.any(pc.less(cells, "1")).as_py())
    return any(pc.any(pc.match_substring_regex(cells, CODE)).as_py() for cells in suspects)


def choose(
    readings: list[Reading], column: Callable[[], Iterator[pa.Array]], what: str, must: bool
) -> Reading | None:
    """The first reading that fits every cell, or else the one that fits most.

    It is None, for text, if no reading fits half of the first cells and there is no `must`. Rivals
    that both fit, and disagree, are an error.
    """
    sample = pa.array([], pa.large_string())
    for cells in column():
        sample = pa.concat_arrays([sample, cells.drop_null()[: SAMPLE - len(sample)]])
        if len(sample) == SAMPLE:
            break
    if not len(sample):
        return readings[must is False]  # with nothing to go by, floats: all NaN
    misses = [reading.parse(sample).null_count for reading in readings]
    if 2 * min(misses) > len(sample) and not must:
        return None
    live = [
        reading for reading, count in zip(readings, misses, strict=True) if count == min(misses)
    ]

    def failures(reading: Reading) -> Iterator[int]:
        return (reading.parse(cells).null_count - cells.null_count for cells in column())

    if len(live) == 1:
        return live[0]
    chosen = next((reading for reading in live if not any(failures(reading))), None)
    if chosen is None:
        return min(live[:2], key=lambda reading: sum(failures(reading)))
    for rival in live[live.index(chosen) + 1 :]:
        if chosen.rivalry and rival.rivalry == chosen.rivalry and not any(failures(rival)):
            for cells in column():
                at = pc.index(pc.not_equal(chosen.parse(cells), rival.parse(cells)), True).as_py()
                if at >= 0:
                    one, other = (each.parse(cells)[at] for each in (chosen, rival))
                    raise ValueError(
                        f"{what}: {shown(cells, at)} could be {one} or {other}, and no cell of the "
                        f"column settles it; give {chosen.rivalry}"
                    )
    return chosen
