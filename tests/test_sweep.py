"""The sweep leaves out no public name without a reason, and its model is as the docs say."""

import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest
import typer.main

import graphfeed as gf
from graphfeed.cli.main import app

sys.path.append(str(Path(__file__).parent.parent))  # the benchmarks are not installed

from benchmarks.sweep import report
from benchmarks.sweep.jobs import load_calls
from benchmarks.sweep.left_out import COMMANDS_LEFT_OUT, LEFT_OUT
from benchmarks.sweep.model import results_of
from benchmarks.sweep.timing import Cell

REFERENCE = Path(__file__).parent.parent / "docs/reference.md"


def public_names():
    names = set(gf.__all__)
    names |= {f"graphfeed {command}" for command in typer.main.get_command(app).commands}
    for library in ("agl", "dgl", "kgcnn", "pyg", "tfgnn"):
        exported = importlib.import_module(f"graphfeed.interop.{library}").__all__
        names |= {f"{library}.{name}" for name in exported if name not in gf.__all__}
    for owner in ("Batch", "Graph", "Loader"):
        members = re.search(
            rf"(?s)::: graphfeed\.{owner}\n.*?members: \[(.*?)\]", REFERENCE.read_text()
        )
        for name in members[1].split(", "):
            if inspect.isroutine(getattr(getattr(gf, owner), name, None)):
                names.add(f"{owner}.{name}")
    return names


def test_each_public_name_is_timed_or_has_a_reason():
    timed = {name for call in load_calls().values() for name in call.public_names}
    left_out = {*" ".join(LEFT_OUT.values()).split(), *COMMANDS_LEFT_OUT}
    assert public_names() - timed == left_out


def cell(shape, seconds, id_bytes=0, column_bytes=0, parts=2, **others):
    return Cell(
        "f",
        "graphs",
        shape,
        seconds,
        id_bytes=id_bytes,
        column_bytes=column_bytes,
        parts=parts,
        **others,
    )


# 1 s a call, 0.5 s a further set, 0.01 s an id byte and 0.1 s a column byte.
CELLS = [
    cell("tiny", 1),
    cell("tiny-typed", 6, parts=12),
    cell("bare", 2, 100),
    cell("usual", 12, 100, 100),
    cell("many-typed", 9, 200, 10, parts=12),
    cell("hub", 25, 300, constructor_seconds=5),
]


def test_the_model_adds_up_its_costs():
    ratios = {result.cell.shape: result.ratio for result in results_of(CELLS)}
    assert ratios == pytest.approx({"many-typed": 1, "hub": 5})


def test_publishing_rewrites_only_the_summary(tmp_path):
    before = report.PAGE.read_text("utf-8")
    page = tmp_path / "benchmarks.md"
    page.write_text(before, "utf-8")
    report.publish(CELLS, page)
    after = page.read_text("utf-8")
    assert "| f | `hub` | 20 s | 4 s | 5.0 |" in after
    assert after.split(report.BEGIN)[0] == before.split(report.BEGIN)[0]
    assert after.split(report.END)[1] == before.split(report.END)[1]
    with pytest.raises(SystemExit, match="FAILED: f on road"):
        report.publish([*CELLS, cell("road", 0, error="ValueError")], page)
