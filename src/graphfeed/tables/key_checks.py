"""Keys that a text file's writer may not have meant as nodes of their own."""

import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.dense import pieces
from graphfeed.arrays.ragged import Ragged
from graphfeed.tables.cells import as_arrow

NULL = r"(?i:null)|\\N"
GAP_AMONG_NUMBERS = r"(?i:na|n/a|#n/a|nan|none)"
NUMBER = r"-?\d+(\.\d+)?"


def _matching(keys: pa.Array, pattern: str) -> pa.Array:
    return keys.filter(pc.match_substring_regex(keys, f"^({pattern})$"))


def refuse_null_words(keys: Ragged, what: str) -> None:
    """Stop at `NULL`, and at `NA` among numbers: either is a gap or a real key."""
    text = as_arrow(keys)
    found = _matching(text, f"{NULL}|{GAP_AMONG_NUMBERS}")
    if not len(found):
        return
    numbers = sum(len(_matching(text[piece], NUMBER)) for piece in pieces(len(text)))
    if not numbers or numbers + len(found) < len(text):
        found = _matching(found, NULL)
    if len(found):
        word = found[0].as_py()
        raise ValueError(
            f"{what} has the key {word!r}; give null={word!r} if that means no key, "
            "or null=[] if it names a node"
        )


def refuse_float_twins(keys: Ragged, what: str) -> None:
    """Stop at `2` beside `2.0`, which is how pandas writes integers in a column with a gap."""
    text = as_arrow(keys)
    floats = _matching(text, r"-?\d+\.0+")
    if not len(floats):
        return
    twins = text.filter(pc.is_in(text, pc.replace_substring_regex(floats, r"\.0+$", "")))
    if len(twins):
        key = twins[0].as_py()
        raise ValueError(
            f"{what} has the keys '{key}' and '{key}.0'. If they are one node, write keys as "
            "integers (in pandas, astype('Int64')); if two, give a node table that lists both"
        )
