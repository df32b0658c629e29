"""What the first lines of a SNAP or KONECT edge list say about the rest."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from graphfeed.tables.column_names import NUMBER_OR_GAP
from graphfeed.tables.layouts.files import opened

HEAD_ROWS = 100
MOST_TITLES = 4
BLOCK_CHARACTERS = 1 << 22

SNAP_UNDIRECTED = re.compile(r"#\s*undirected\b", re.IGNORECASE)
SNAP_COUNTS = re.compile(r"#\s*nodes:\s*[\d,]+[\s,]+edges:\s*(\d+(?:,\d{3})*)", re.IGNORECASE)
KONECT_KIND = re.compile(r"%\s*(sym|asym|bip)\b", re.IGNORECASE)
# KONECT's kinds of weight that allow several edges between two nodes.
KONECT_MULTIGRAPH = re.compile(r"%\s*sym\s+(positive|dynamic|multi\w+)\b", re.IGNORECASE)
KONECT_COUNTS = re.compile(r"%\s*(\d+)\s+\d+\s+\d+$")  # rows, then the nodes at each end

TWO_SPACED_IDS = re.compile(r"\d+\s+\d+(\s|$)")
TWO_IDS = re.compile(r'"?\d+"?[\s,;|]+"?\d+\b')
MARK_AND_BLANK_APART = re.compile(r"^(?=.*\w[,;|]\w)(?=.*\w \w)")  # as in `a,x b,y`
# Names such as `from`, `FromNodeId`, `source_subreddit` and `node_1`, but not `tomato`.
NAME_ENDING = r"(\s?(node|id|user)|_[a-z]+)*"
SRC_NAME = re.compile(rf"(from|source|src|head){NAME_ENDING}|(node|id|user)[_ ]?1", re.IGNORECASE)
DST_NAME = re.compile(
    rf"(to|target|dst|dest|destination|tail){NAME_ENDING}|(node|id|user)[_ ]?2", re.IGNORECASE
)


@dataclass(frozen=True)
class Head:
    """How to read an edge list."""

    skip: int  # lines above the header, or above the first edge if there is none
    comment: str
    sep: str | None  # None leaves it to the reader of tables
    ends: tuple[str, str] | None  # their names, if there is a header
    undirected: bool
    bipartite: bool
    multigraph: bool
    edges: int | None  # as the comments declare


def read_head(path: Path, encoding: str, skip: int, sep: str | None) -> Head:
    """Read the comments and the first rows, below the `skip` lines at the top."""
    comments: list[str] = []
    rows: list[str] = []
    lines_above: list[int] = []  # each of the rows
    with opened(path, encoding) as text:
        for number, line in enumerate(map(str.strip, islice(text, skip, None)), skip):
            if line.startswith(("#", "%")):
                comments.append(line)
            elif line.strip(",;| \t"):
                rows.append(line)
                lines_above.append(number)
            if len(rows) == HEAD_ROWS:
                break
    if not rows and not comments:
        raise ValueError(f"{path} is empty; fetch it again")
    titles = _count_titles(rows, sep)
    rows = rows[titles:]
    kind = _first_match(KONECT_KIND, comments).lower()
    counts = _first_match(KONECT_COUNTS if kind else SNAP_COUNTS, comments)
    header = _header(rows, sep)
    return Head(
        skip=lines_above[titles] if rows else skip,
        comment=comments[-1][0] if comments else "#",
        sep=sep or _separator(rows, header, path),
        ends=_ends(header, path) if header else None,
        undirected=kind == "sym" or any(map(SNAP_UNDIRECTED.match, comments)),
        bipartite=kind == "bip",
        multigraph=any(map(KONECT_MULTIGRAPH.match, comments)),
        edges=int(counts.replace(",", "")) if counts else None,
    )


def _first_match(pattern: re.Pattern[str], lines: list[str]) -> str:
    for line in lines:
        if match := pattern.match(line):
            return match[1]
    return ""


def _separator(rows: list[str], header: list[str] | None, path: Path) -> str | None:
    """Blanks, where they stand between two numbers: KONECT mixes them with tabs in one row."""
    if not rows:
        return None
    if TWO_SPACED_IDS.match(rows[-1]):
        names_have_blanks = header and len(header) != len(rows[0].split())
        return None if names_have_blanks else "whitespace"
    if header or ".csv" in path.suffixes or TWO_IDS.match(rows[-1]):
        return None
    if all("\t" in row for row in rows):
        return "\t"
    if all(MARK_AND_BLANK_APART.search(row) for row in rows):
        raise ValueError(
            f"{path} could be cut at blanks or at marks, as in {rows[0][:200]!r}; give sep="
            "'whitespace', or the mark"
        )
    return None


def _count_titles(rows: list[str], sep: str | None) -> int:
    """The rows above a header, where all the rows below it start with two numbers."""
    numbered = [bool(TWO_IDS.match(row)) for row in rows]
    first_edge = numbered.index(True) if any(numbered) else 0
    if 2 <= first_edge <= MOST_TITLES + 1 and all(numbered[first_edge:]):
        return first_edge - 1 if _header(rows[first_edge - 1 :], sep) else 0
    return 0


def _ends(header: list[str], path: Path) -> tuple[str, str]:
    """The columns that are named as a source and a destination, or else the first two."""
    src = next(filter(SRC_NAME.fullmatch, header), None)
    dst = next(filter(DST_NAME.fullmatch, header), None)
    if src is None or dst is None:
        return header[0], header[1]
    if src not in header[:2] and dst not in header[:2]:  # as in `user,item,from,to`
        raise ValueError(
            f"the edges of {path} could go from {header[0]!r} to {header[1]!r}, or from {src!r} "
            f"to {dst!r}; name the ends with gf.EdgeTable, or with --src and --dst and no --layout"
        )
    return src, dst


def _header(rows: list[str], sep: str | None) -> list[str] | None:
    """The first row's names, if it is no edge: it has words where the other rows have numbers."""
    if not rows:
        return None
    if sep is None:
        sep = next((each for each in ";,|\t" if each in rows[0]), "whitespace")
    cut_at = {"whitespace": None, "\\t": "\t"}.get(sep, sep)
    first, *others = ([cell.strip(' \t"') for cell in row.split(cut_at)] for row in rows)
    names = [name for name in first if name]  # pandas writes its index under no name
    if len(names) < 2 or any(map(NUMBER_OR_GAP.fullmatch, names)):
        return None
    if any(map(SRC_NAME.fullmatch, names)) and any(map(DST_NAME.fullmatch, names)):
        return names
    for column in zip(*others, strict=False):
        if all(map(NUMBER_OR_GAP.fullmatch, column)):
            return names
    return None


def count_rows(path: Path, encoding: str, head: Head) -> int:
    """The lines that hold edges, counted a block at a time."""
    no_row = np.frombuffer(b"\n#%", np.uint8)
    count = 0
    with opened(path, encoding) as text:
        for _ in range(head.skip):
            text.readline()
        while block := text.read(BLOCK_CHARACTERS) + text.readline():
            letters = np.frombuffer(f"\n{block}".encode().translate(None, b" \t"), np.uint8)
            line_starts = letters[1:][letters[:-1] == ord("\n")]
            count += int(np.count_nonzero(~np.isin(line_starts, no_row)))
    return count - bool(head.ends)
