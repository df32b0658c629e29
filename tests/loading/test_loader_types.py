"""A type checker knows what a loader yields."""

import pytest
from helpers import ROOT, run_python

PROGRAM = """
from typing import assert_type

import graphfeed as gf


def size(batch: gf.Batch) -> int:
    return batch.node.size


def steps(loader: gf.Loader) -> int:
    return len(loader)


def train(task: gf.Task) -> None:
    for batch in gf.Loader(task.map(lambda batch: batch), 8, shuffle=True):
        assert_type(batch, gf.Batch)
    loader = gf.Loader(task, 8, transform=size, pad=True)
    assert_type(loader, gf.Loader[int])
    assert_type(next(iter(loader)), int)
    assert_type(loader.take([0], epoch=1), int)
    steps(loader)
    gf.Loader(task, 8, shufle=True)  # type: ignore[call-overload]
"""


@pytest.mark.slow
def test_mypy_knows_what_a_loader_yields(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(ROOT / "src"))
    options = "--follow-imports=silent", tmp_path / "program.py"
    assert "Success" in run_python("-m", "mypy", *options, cwd=ROOT)
