"""CSV and its kin, with every cell as text. DuckDB reads them, or Arrow if rows are long."""

import csv
import glob
import io
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphfeed.arrays.checks import UnknownNameError, listed
from graphfeed.tables.column_names import NUMBER_OR_GAP, Name
from graphfeed.tables.paths import compression_of
from graphfeed.tables.specs import LONGEST_LINE, Table
from graphfeed.tables.workspace import Workspace

BLOCK_CHARACTERS = 1 << 22
HEAD_LINES = 100
MOST_COLUMNS_FOR_DUCKDB = 400  # it takes over 100 kB for each, however few the rows
HEAD_CHARACTERS = 1 << 18
SEPARATORS = ("\t", "::", ";", ",", "|", "whitespace")
QUOTED_WORDS = re.compile(r'"[^"]*"\s+"[^"]*"(\s|$)')  # as R writes them
LEADING_COMMENT = re.compile(r"[#%]([#%\s]|$)")  # "#7" may be a key


class Layout(NamedTuple):
    """How a file is cut into cells."""

    sep: str
    skip: int  # records above the first row of data
    width: int
    header: list[str] | None


class Cut(NamedTuple):
    """What one separator makes of the head of a file without a header."""

    layout: Layout
    even: bool  # whether all rows get the same number of cells, and more than one


def fold(name: str) -> str:
    """A header's name, whatever its case and surrounding blanks."""
    return name.strip().casefold()


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """A file's bytes, decompressed. A cut file or a wrong checksum is an `OSError`."""
    if compression_of(path) != "xz":
        with pa.input_stream(path, compression_of(path)) as stream:
            yield stream
        return
    import lzma  # Arrow has no such codec

    try:
        with lzma.open(path) as stream:
            yield stream
    except (lzma.LZMAError, EOFError) as error:
        raise OSError(str(error)) from None


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[io.TextIOWrapper]:
    """A text file, compressed or not, with any line ends and less its byte order mark."""
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)


def decompressed(path: Path, workspace: Workspace) -> Path:
    """The file, or a plain copy: DuckDB would not notice a cut file or a wrong checksum."""
    if compression_of(path) is None:
        return path
    copy = workspace.new_path()
    with open_bytes(path) as stream, copy.open("wb") as file:
        shutil.copyfileobj(stream, file, 1 << 20)
    return copy


def literal(path: Path) -> str:
    """A path that DuckDB will not take for a glob or an address."""
    return glob.escape(str(path.absolute()))


class DelimitedFile:
    """One text file. `wanted` are the columns asked for: names mean a header, positions none."""

    def __init__(self, path: Path, table: Table, wanted: list[Name], workspace: Workspace) -> None:
        self._path = path
        self._table = table
        self._workspace = workspace
        try:
            with open_text(path, table.encoding) as text:
                self._head = list(islice(text, table.skip + 8))
                self._head += text.readlines(HEAD_CHARACTERS)[: HEAD_LINES - 8]
        except UnicodeError as error:
            raise self._not_decodable(str(error)) from None
        names = [name for name in wanted if isinstance(name, str)]
        # The sniffer is slow, and names show a usual separator without it.
        found = chain(SEPARATORS, self._sniffed()) if names else chain(self._sniffed(), SEPARATORS)
        separators = [table.sep] if table.sep else found
        if wanted and not names:
            self.layout = self._find_rows(separators, 1 + max(map(int, wanted)))
            self._refuse_a_header()
        else:
            self.layout = self._find_header(separators, names)

    def _sniffed(self) -> Iterator[str]:
        query = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true, sample_size = 1000)"
        with suppress(duckdb.Error):  # the read itself says what is wrong, and where
            yield self._workspace.database.sql(query, params=[literal(self._path)]).fetchall()[0][0]

    def _quote(self, sep: str) -> str:
        if self._table.quote is not None:
            return self._table.quote
        if sep == "whitespace" and any(map(QUOTED_WORDS.match, self._head[:2])):
            return '"'
        return "" if sep in ("whitespace", "::") else '"'

    def _records(self, sep: str) -> list[list[str]]:
        """The head's cells. A record that holds no data has none."""
        if sep == "whitespace":
            records = [line.split() for line in self._head]
        else:
            # Python's reader takes only one character as a separator.
            lines = (line.replace(sep, "\x1f") for line in self._head)
            records = []
            quote = self._quote(sep)
            quoting: dict[str, Any] = {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
            with suppress(csv.Error):  # a cell too long for this look at the head
                records.extend(csv.reader(lines, delimiter="\x1f", **quoting))
        for at, cells in enumerate(records):
            comment = self._table.comment and "".join(cells).startswith(self._table.comment)
            if at < self._table.skip or comment or not "".join(cells).strip():
                cells.clear()
        return records

    def _find_header(self, separators: Iterable[str], names: list[str]) -> Layout:
        """The first record that holds every name; a title may stand above it."""
        wanted = set(map(fold, names))
        nearest: list[str] = []  # for the error: the record that is most like a header
        best_score = (0, 0)
        for sep in separators:
            for at, cells in enumerate(self._records(sep)):
                header = [cell.strip().strip('"') for cell in cells]
                found = len(wanted & set(map(fold, header)))
                if cells and found == len(wanted):
                    return Layout(sep, at + 1, len(header), header)
                score = found, min(len(header), 2)  # a record that the separator cuts is likelier
                if score > best_score:
                    nearest = header
                    best_score = score
        if not nearest:
            raise ValueError(f"{self._path} is empty")
        present = set(map(fold, nearest))
        missing = next(name for name in names if fold(name) not in present)
        raise UnknownNameError(
            f"{self._path} has no column {missing!r}; its header reads: {listed(nearest)}. "
            "If it has no header, give columns by position"
        )

    def _find_rows(self, separators: Iterable[str], least: int) -> Layout:
        """The first separator that cuts the head evenly, or else one that cuts its first row."""
        cuts = []
        for sep in separators:
            records = self._records(sep)
            filled = [at for at, cells in enumerate(records) if cells]
            skip = self._table.skip
            while filled and LEADING_COMMENT.match(self._head[filled[0]]):
                skip = filled.pop(0) + 1
            if not filled:
                return Layout(sep, len(records), least, None)
            widths = [len(records[at]) for at in filled]
            if widths[0] >= least:
                even = widths[0] > 1 and len(set(widths)) == 1
                cuts.append(Cut(Layout(sep, skip, widths[0], None), even))
        if not cuts:
            raise ValueError(
                f"{self._path} needs at least {least} columns, but its first row is "
                f"{self._head[filled[0]].strip()[:200]!r}; give sep=, or skip= to pass over a title"
            )
        best = max(cuts, key=lambda cut: (cut.even, cut.layout.width > 1)).layout
        for other, even in cuts:
            if even and self._are_rivals(best, other):
                raise ValueError(
                    f"{self._path} could be cut at {best.sep!r} or at {other.sep!r}, as in "
                    f"{self._head[filled[0]].strip()[:200]!r}; give sep="
                )
        return best

    def _refuse_a_header(self) -> None:
        """Where columns go by position, a header would be read as a row of keys."""
        records = self._records(self.layout.sep)[self.layout.skip :]
        rows = [[cell.strip(' "') for cell in cells] for cells in records if cells]
        if len(rows) < 3 or any(map(NUMBER_OR_GAP.fullmatch, rows[0])):
            return
        columns = zip(*rows, strict=False)
        headed = [
            name for name, *cells in columns if name and all(map(NUMBER_OR_GAP.fullmatch, cells))
        ]
        if len(headed) >= 2:
            raise ValueError(
                f"{self._path} has words above its numbers, so its first row is a header: "
                f"{listed(rows[0])}. Give the columns by those names, or give "
                f"skip={self.layout.skip + 1} to pass over it"
            )

    def _are_rivals(self, best: Layout, other: Layout) -> bool:
        """Tabs, blanks beside a separator, and commas among semicolons leave no doubt."""
        if best.sep in (other.sep, "\t") or {best.sep, other.sep} == {";", ","}:
            return False
        if other.sep == "whitespace" and all(
            f"{best.sep} " in line for line in self._head[best.skip :] if line.strip()
        ):
            return other.width > 2 * best.width
        return other.width >= best.width or best.sep == "::"

    def schema(self) -> pa.Schema:
        """Text columns, named by position."""
        return pa.schema([(f"c{at}", pa.string()) for at in range(self.layout.width)])

    def batches(self, *, plain: bool, keep_blank: bool) -> Iterator[pa.RecordBatch]:
        """The rows. With `plain`, they are read from a copy in UTF-8 with one kind of line end."""
        layout = self.layout
        spaced = layout.sep == "whitespace"
        # After a byte order mark, DuckDB miscounts skipped records that span lines.
        plain = plain or any(line.count('"') % 2 for line in self._head[: layout.skip])
        if plain or spaced or self._table.comment or self._table.encoding != "utf-8":
            path = self._plain_copy(spaced)
        else:
            path = decompressed(self._path, self._workspace)
        sep = " " if spaced else layout.sep
        if layout.width > MOST_COLUMNS_FOR_DUCKDB and len(sep.encode()) == 1:
            batches = self._read_by_arrow(pa.memory_map(str(path)), sep, check_encoding=True)
        else:
            batches = self._read_by_duckdb(path, sep)
        for batch in batches:
            if layout.sep == "\t" and self._table.quote is None:
                self._refuse_swallowed_rows(batch)
            batch = _without_headers(batch, layout.header or [])
            yield batch if keep_blank else _without_blank_rows(batch)
        if path != self._path:
            path.unlink()

    def long_rows(self) -> Iterator[pa.RecordBatch]:
        """The rows, by Arrow, which takes a seventh of DuckDB's time over cells of kilobytes.

        The caller checks the encoding of the cells that it keeps.
        """
        if len(self.layout.sep) != 1:
            raise ValueError(f"{self._path} must have one character between its cells")
        if compression_of(self._path) == "xz":
            stream = pa.memory_map(str(decompressed(self._path, self._workspace)))
        else:
            stream = pa.input_stream(pa.memory_map(str(self._path)), compression_of(self._path))
        batches = self._read_by_arrow(stream, self.layout.sep, check_encoding=False)
        yield from map(_without_blank_rows, batches)

    def _read_by_duckdb(self, path: Path, sep: str) -> Iterator[pa.RecordBatch]:
        database = self._workspace.database
        database.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
        quote = self._quote(self.layout.sep)
        rows = database.read_csv(
            literal(path),
            columns=dict.fromkeys(self.schema().names, "VARCHAR"),
            sep=sep,
            skiprows=self.layout.skip,
            quotechar=quote,
            escapechar=quote,
            compression="none",
            max_line_size=LONGEST_LINE,
            buffer_size=2 * LONGEST_LINE,
            store_rejects=True,
            auto_detect=False,
            header=False,
            hive_partitioning=False,
        )
        row_bytes = sum(map(len, self._head)) / max(len(self._head), 1) + 16 * self.layout.width
        yield from rows.to_arrow_reader(self._workspace.rows_a_chunk(row_bytes))
        self._refuse_rejects()

    def _read_by_arrow(
        self, stream: pa.NativeFile, sep: str, check_encoding: bool
    ) -> Iterator[pa.RecordBatch]:
        schema = self.schema()
        read_options = pyarrow.csv.ReadOptions(
            block_size=LONGEST_LINE,
            column_names=schema.names,
            skip_rows_after_names=self.layout.skip,
            use_threads=False,
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=sep,
            quote_char=self._quote(self.layout.sep) or False,
            newlines_in_values=True,
            ignore_empty_lines=False,  # they count among those skipped
            invalid_row_handler=lambda row: "error" if row.text.strip(" \t,;|") else "skip",
        )
        convert_options = pyarrow.csv.ConvertOptions(
            column_types=schema,
            strings_can_be_null=True,
            null_values=[""],
            check_utf8=check_encoding,
        )
        try:
            yield from pyarrow.csv.open_csv(stream, read_options, parse_options, convert_options)
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):  # Arrow's word for a row that outgrows its block
                raise ValueError(f"{self._path} has a line over the limit of 4 MiB") from None
            if "invalid UTF8" in str(error):
                raise self._not_decodable(str(error)) from None
            raise

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch) -> None:
        """Many tab-separated files do not quote, and two stray quotes would join the rows
        between."""
        for cells in batch.columns:
            swallowed = pc.match_substring(cells, "\n")
            if pc.any(swallowed).as_py():
                for cell in cells.filter(swallowed).to_pylist():
                    if cell.count("\t") >= self.layout.width - 1:
                        raise ValueError(
                            f"{self._path} has a quoted cell that looks like several rows, "
                            f"{cell[:200]!r}; give quote='' if they are, or else quote='\"'"
                        )

    def _plain_copy(self, spaced: bool) -> Path:
        path, comment = self._workspace.new_path(), self._table.comment
        try:
            with open_text(self._path, self._table.encoding) as text, path.open("wb") as copy:
                while block := text.read(BLOCK_CHARACTERS) + text.readline():
                    if comment and comment in block:  # DuckDB's own would upset its skipping
                        block = re.sub(f"(?m)^[ \t]*{re.escape(comment)}.*", "", block)
                    copy.write((_single_spaced(block) if spaced else block).encode())
        except UnicodeError as error:
            raise self._not_decodable(str(error)) from None
        return path

    def _refuse_rejects(self) -> None:
        query = """
            SELECT count(DISTINCT line), min(line), arg_min(csv_line, line),
                arg_min(error_type, line), arg_min(error_message, line)
            FROM reject_errors WHERE NOT regexp_full_match(csv_line, '[\\s,;|]*')
        """
        count, line, text, kind, why = self._workspace.database.execute(query).fetchall()[0]
        if kind == "INVALID ENCODING":
            raise self._not_decodable(f"line {line:,}")
        if count:
            lines = "line" if count == 1 else "lines"
            raise ValueError(
                f"{self._path}, line {line:,}: {text.strip()[:200]!r} is not a row of "
                f"{self.layout.width} cells separated by {self.layout.sep!r} ({why.rstrip('.')}); "
                f"{count:,} such {lines}. Mend the file, or give sep=, skip= or quote=''"
            )

    def _not_decodable(self, where: str) -> ValueError:
        return ValueError(
            f"{self._path} is not {self._table.encoding} text ({where}); "
            "give encoding=, such as 'cp1252' or 'utf-16'"
        )


def _single_spaced(block: str) -> str:
    block = block.replace("\t", " ")
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _without_headers(batch: pa.RecordBatch, header: list[str]) -> pa.RecordBatch:
    """Files that were joined end to end repeat the header. A lone name may be a value."""
    named = [(cells, name) for cells, name in zip(batch.columns, header, strict=False) if name]
    if len(named) < 2 or not pc.any(pc.match_substring(*named[-1])).as_py():
        return batch
    repeated = pa.scalar(True)
    for cells, name in named:
        same = pc.equal(pc.utf8_trim(cells, '\ufeff" '), name)
        repeated = pc.and_(repeated, pc.fill_null(same, False))
    return batch.filter(pc.invert(repeated))


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = None
    for cells in sorted(batch.columns, key=lambda cells: cells.get_total_buffer_size()):
        empty = pc.fill_null(pc.utf8_is_space(cells), True)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))
