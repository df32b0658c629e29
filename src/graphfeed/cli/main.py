"""The entry point: the commands, and errors without tracebacks."""

import sys
from typing import Annotated

import typer

import graphfeed as gf
from graphfeed.cli.demo import demo
from graphfeed.cli.output import err

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"graphfeed {gf.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn graphs into mini-batches for graph neural networks."""


app.command(epilog="Example: graphfeed demo --nodes 1000000")(demo)


def main() -> None:
    """Run a command. Bad input ends it with a message and exit code 1."""
    try:
        app()
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        err.print(f"error: {error or type(error).__name__}", soft_wrap=True)
        sys.exit(1)
