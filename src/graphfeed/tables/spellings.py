"""What a set remembers of its fields, so that further rows are read in the same way."""

from collections.abc import Mapping
from dataclasses import replace

from graphfeed.arrays.frozen import FrozenDict
from graphfeed.arrays.spellings import PLAIN, Spelling
from graphfeed.tables.field_spec import Field
from graphfeed.tables.specs import SetTable


def spellings_of(table: SetTable | None) -> Mapping[str, Spelling]:
    """Those of a table's columns, and of its joined tables', that are not plain."""
    fields: dict[str, Field] = {}
    for each in () if table is None else (table, *getattr(table, "join", ())):
        fields.update(each.columns or {})
        fields.update(filter(None, [each.time_field()]))
    spellings = {name: Spelling(own.unit, own.format, own.sep) for name, own in fields.items()}
    return FrozenDict({name: own for name, own in spellings.items() if own != PLAIN})


def spelled_as(field: Field, spelling: Spelling) -> Field:
    """The field with a remembered spelling, unless it has one of its own."""
    is_plain = Spelling(field.unit, field.format, field.sep) == PLAIN
    return replace(field, **spelling._asdict()) if is_plain and spelling != PLAIN else field
