"""Run the `graphfeed` command in this process."""

import json
import sys
from typing import NamedTuple

import pytest

from graphfeed.cli.main import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def outcome_of(capsys, words):
    """How the command with these arguments ended, and what it printed."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["graphfeed", *words])
        main()
    return Outcome(stop.value.code, *capsys.readouterr())


def run_command(capsys, command, code=0):
    """What it printed, parsed if that is JSON. It must exit with `code`."""
    exit_code, out, err = outcome_of(capsys, command.split())
    assert exit_code == code, err
    return json.loads(out) if "--json" in command else out + err
