"""A `repr` that reads as the call which makes an object, less the options at their defaults."""

import inspect
from collections.abc import Iterable
from typing import Any

LONGEST_VALUE = 200  # characters


def call_repr(value: object, more: Iterable[inspect.Parameter] = ()) -> str:
    """The class with those of its constructor's arguments that it keeps under their own names.

    `more` are arguments that the constructor may take without naming them, as `**options`.
    """
    parameters = dict(inspect.signature(type(value)).parameters)
    for parameter in more:
        parameters.setdefault(parameter.name, parameter)
    shown = []
    by_position = True
    for name, parameter in parameters.items():
        is_required = parameter.default is parameter.empty
        by_position &= is_required and parameter.kind is not parameter.KEYWORD_ONLY
        if not hasattr(value, name):
            by_position = False
        elif by_position:
            shown.append(_brief(getattr(value, name)))
        elif not _is_default(getattr(value, name), parameter.default):
            shown.append(f"{name}={_brief(getattr(value, name))}")
    return f"{type(value).__name__}({', '.join(shown)})"


def _is_default(given: Any, default: Any) -> bool:
    # Arrays compare element by element, so only the same text counts as the same value.
    return given is default or repr(given) == repr(default)


def _brief(given: Any) -> str:
    text = repr(str(given) if isinstance(given, str) else given)
    if "\n" in text:
        text = " ".join(text.split())
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
