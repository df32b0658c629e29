"""The option that moves a command's work to a cluster."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

import typer

from graphfeed.arrays.extras import require

Scheduler = Annotated[
    str | None, typer.Option(help="A Dask scheduler, such as tcp://10.0.0.1:8786, to work on.")
]


def connected(scheduler: str | None) -> AbstractContextManager[Any]:
    """A client, or None."""
    if scheduler is None:
        return nullcontext()
    return require("distributed", "cluster").Client(scheduler, set_as_default=False)
