"""The ways to read text as numbers, booleans or times, and which one a whole column takes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.spellings import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS
from graphfeed.tables.cells import null_where, shown, trimmed
from graphfeed.tables.field_spec import Field
from graphfeed.tables.workspace import Workspace

ColumnPass = Callable[[], Iterator[pa.Array]]  # starts a pass over a column's chunks

SAMPLE = 1000  # the cells that readings are first tried on
_ONE = pa.scalar("1", pa.large_string())
MISSING = pa.array(MISSING_WORDS, pa.large_string())
GROUPING = " \u00a0\u202f'"  # between thousands, besides a point or a comma
# Not zones such as BST, which name several.
ISO_TIME = r"\d{4}[-/]\d\d?[-/]\d\d?([ T][\d:.]+ ?(Z|UTC|GMT|[+-][\d:]+)?)?"
DATE = r"(\d\d?|[a-z]{3,9})[ ./-](\d\d?|[a-z]{3,9}),?[ ./-](\d\d|\d{4})( .*)?"
YEAR_FIRST = r"(\d\d|\d{4})[./-]\d\d?[./-]\d\d?( .*)?"
CODE = r"^(0\d+|0[xX][0-9a-fA-F]+|\+\d{6,})$"  # a number would not give these back
# Among whole numbers, these show a column of postcodes or the like: SW1 8JR, A12, 98122-1234.
CODE_AMONG_INTEGERS = (
    r"^([A-Z][A-Z -]*\d[A-Z\d -]*"  # letters, then a digit
    r"|\d[\d -]*[A-Z]+\d[A-Z\d -]*"  # letters between digits, so not 5K or 12 GB
    r"|\d{4} ?[A-Z]{2}|\d{5}-\d{3,4})$"  # Dutch, American and Brazilian ones
)
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
DATES = {
    "day first": [f"%d{sep}%m{sep}{year}" for sep in "/.-" for year in ("%y", "%Y")],
    "month first": [f"%m{sep}%d{sep}{year}" for sep in "/-" for year in ("%y", "%Y")],
    "year first": ["%y/%m/%d", "%Y/%m/%d", "%y-%m-%d", "%Y-%m-%d", "%Y.%m.%d"],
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
    whole: bool = False  # whether it gives integers
    never: str | None = None  # a character that no cell of this reading has

    def fits(self, cells: pa.Array) -> bool:
        """Whether it reads every one of the cells."""
        if self.never and pc.any(pc.match_substring(cells, self.never)).as_py():
            return False  # found much sooner than by parsing
        return bool(self.parse(cells).null_count == cells.null_count)

    def failures(self, cells: pa.Array) -> int:
        """How many of the cells it cannot read."""
        return int(self.parse(cells).null_count - cells.null_count)


def without_missing(cells: pa.Array) -> pa.Array:
    """Trimmed text, with a null for each of the usual ways to write "no value"."""
    cells = trimmed(cells)
    return null_where(cells, pc.is_in(pc.ascii_lower(cells), MISSING))


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return null_where(cells, pc.invert(pc.match_substring_regex(cells, f"(?i)^({pattern})$")))


def whole_numbers(cells: pa.Array) -> pa.Array:
    """Text as int64, with a null for each cell that is not one."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    wide = _matching(cells, r"[+-]?[0-9]{1,19}").cast(pa.decimal128(20))
    return null_where(wide, pc.greater(pc.abs(wide), pa.scalar(2**63 - 1))).cast(pa.int64())


def _integers(cells: pa.Array) -> pa.Array:
    """Likewise, and also with blanks or apostrophes between the thousands."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    return whole_numbers(_digits(cells, ".", ""))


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
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    numbers = _matching(cells, f"[+-]?({number}|inf|infinity)")
    digits = pc.replace_substring_regex(numbers, marks, "")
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
    if cells.null_count == len(cells):  # so that a column of words costs no query
        return pa.nulls(len(cells), pa.timestamp("us"))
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


def number_readings(decimal: str | None, separator: str | None, exact: bool) -> list[Reading]:
    """Whole numbers, then those with a decimal point or comma, if `decimal` allows it.

    With `exact`, no long integer is read through a float.
    """
    readings = [Reading("a number", _integers, digits=_integers, whole=True, never=".")]
    if decimal != ",":
        readings.append(_decimal_reading("a number", ".", ",", exact))
    if decimal != ".":
        # In a file cut at commas, 1.234 is never a thousand; 1,234 can be either anywhere.
        thousands = "." if separator == ";" or decimal == "," else ""
        readings.append(_decimal_reading("a number with a decimal comma", ",", thousands, exact))
    return readings


def _decimal_reading(name: str, point: str, thousands: str, exact: bool) -> Reading:
    return Reading(
        name,
        parse=partial(_decimals, point=point, thousands=thousands, exact=exact),
        rivalry="decimal='.' or decimal=','",
        digits=partial(_digits, point=point, thousands=thousands),
        never=None if "." in (point, thousands) else ".",
    )


def time_readings(workspace: Workspace) -> list[Reading]:
    """ISO 8601, then the other usual ways to write a date."""
    readings = [
        Reading("a time", partial(_iso_times, workspace)),
        Reading("a time in nanoseconds", _nanosecond_times),
    ]
    for name, dates in DATES.items():
        formats = [date + clock for clock in CLOCKS for date in dates]
        shape = YEAR_FIRST if name == "year first" else DATE
        parse = partial(_formatted_times, workspace, formats, shape)
        readings.append(Reading(f"a date, {name}", parse, "a format such as '%d/%m/%Y'"))
    return readings


def readings_for(
    field: Field, decimal: str | None, separator: str | None, workspace: Workspace
) -> Iterator[list[Reading]]:
    """The readings of a field, the preferred first, in families: numbers, booleans and times.

    No cell can be read by two families.
    """
    if field.format is not None:
        parse = partial(_formatted_times, workspace, [field.format], ".*")
        yield [Reading(f"a time like {field.format}", parse)]
        return
    if field.kind == "bool":
        words = {"true": list(TRUE_WORDS), "false": list(FALSE_WORDS)}
        yield [Reading("true or false", partial(_booleans, **words))]
        return
    as_integers = field.dtype is not None and field.dtype.kind in "iu"
    yield number_readings(decimal, separator, exact=as_integers or field.kind in (None, "time"))
    if field.kind is None:
        yield [Reading("true or false", partial(_booleans, true=["true"], false=["false"]))]
    if field.kind in (None, "time"):
        yield time_readings(workspace)


def has_codes(column: Iterator[pa.Array], reading: Reading) -> bool:
    """Whether any cell is like 007 or a phone number, or like a postcode among whole numbers."""
    for cells in column:
        # The quick test before each pattern spares most columns the slow one.
        if pc.any(pc.less(cells, _ONE)).as_py() and _any_matches(cells, CODE):
            return True
        if reading.whole:
            not_digits = cells.filter(pc.invert(pc.ascii_is_decimal(cells)))
            unsigned = not_digits.filter(pc.invert(pc.starts_with(not_digits, "-")))
            if _any_matches(unsigned, CODE_AMONG_INTEGERS):
                return True
    return False


def _any_matches(cells: pa.Array, pattern: str) -> bool:
    return bool(len(cells) and pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def choose(
    families: Iterable[list[Reading]], column: ColumnPass, what: str, must: bool
) -> Reading | None:
    """The first reading that fits every cell, or else the one that fits most.

    It is None, for text, if no reading fits half of the first cells and there is no `must`. Rivals
    that both fit, and disagree, are an error.
    """
    sample = _first_cells(column())
    tried = []
    for family in families:
        if not len(sample):  # with nothing to go by, floats: all NaN
            return family[0] if must else family[1]
        fitting = (reading for reading in family if reading.fits(sample))
        if len(sample) < SAMPLE:  # it is the whole column
            if chosen := next(fitting, None):
                if chosen.rivalry:
                    _refuse_rivals(chosen, fitting, column, what)
                return chosen
        elif candidates := list(fitting):
            return _choose_by_whole_column(candidates, column, what)
        tried += family
    failures = [reading.failures(sample) for reading in tried]
    fewest = min(failures)
    if 2 * fewest > len(sample) and not must:
        return None
    candidates = [each for each, count in zip(tried, failures, strict=True) if count == fewest]
    return _choose_by_whole_column(candidates, column, what)


def _first_cells(column: Iterator[pa.Array]) -> pa.Array:
    """Up to `SAMPLE` cells that are not null."""
    found = []
    room = SAMPLE
    for cells in column:
        found.append((cells.drop_null() if cells.null_count else cells)[:room])
        room -= len(found[-1])
        if not room:
            break
    return pa.concat_arrays(found)


def _choose_by_whole_column(candidates: list[Reading], column: ColumnPass, what: str) -> Reading:
    """One of the readings that do equally well on the first cells."""
    if len(candidates) == 1:
        return candidates[0]
    for at, reading in enumerate(candidates):
        if all(map(reading.fits, column())):
            _refuse_rivals(reading, candidates[at + 1 :], column, what)
            return reading
    return min(candidates[:2], key=lambda reading: sum(map(reading.failures, column())))


def _refuse_rivals(
    chosen: Reading, others: Iterable[Reading], column: ColumnPass, what: str
) -> None:
    """Stop if a rival fits every cell too, and reads one of them differently."""
    for rival in others:
        if not chosen.rivalry or rival.rivalry != chosen.rivalry:
            continue
        if not all(map(rival.fits, column())):
            continue
        for cells in column():
            one = chosen.parse(cells)
            other = rival.parse(cells)
            at = pc.index(pc.not_equal(one, other), True).as_py()
            if at >= 0:
                raise ValueError(
                    f"{what}: {shown(cells, at)} could be {one[at]} or {other[at]}, and no cell of "
                    f"the column settles it; give {chosen.rivalry}"
                )
