"""Import a framework on first use."""

import importlib
from functools import cache
from typing import Any


@cache
def require(module: str, extra: str) -> Any:
    """The module, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}; install it with: pip install 'graphfeed[{extra}]'",
            name=error.name,
        ) from error
