"""What a new user runs: the import, the demo, the examples and the manual's code."""

import json
import os
import re

import pytest
from helpers import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_importing_loads_no_framework():
    loaded = run_python("-c", "import sys, graphfeed; print(*sys.modules)").split()
    heavy = {"torch", "jax", "tensorflow", "dgl", "duckdb", "pyarrow", "dask", "typer", "pandas"}
    assert "graphfeed" in loaded and not heavy & set(loaded)


def test_a_missing_extra_gives_the_command_that_installs_it():
    script = (
        "import sys, graphfeed as gf; sys.modules['torch_geometric'] = None\n"
        "try: gf.to_pyg(gf.Graph({}))\nexcept ImportError as error: print(error)"
    )
    assert "pip install 'graphfeed[pyg]'" in run_python("-c", script)


def test_demo():
    printed = run_python("-m", "graphfeed", "demo", "--nodes", 5000)
    assert "seeds" in printed and re.search(r"5 batches in .* edges/s", printed)
    result = json.loads(run_python("-m", "graphfeed", "demo", "--nodes", 5000, "--json"))
    assert result["edges"] == 100_000 < result["sampled_edges"]


def test_graphsage_learns_cora(shared_data):
    printed = run_python(ROOT / "examples/cora_sage_pyg.py", shared_data / "cora")
    assert float(re.search(r"test accuracy ([\d.]+)%", printed)[1]) >= 78


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, code in re.findall(r"^```(.*?)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "python":
            exec(code, names)
        elif file := re.search(r'title="(.+)"', kind):
            (tmp_path / file[1]).write_text(code)
    assert "gf" in names


def test_the_recommender_beats_popularity(shared_data):
    printed = run_python(
        ROOT / "examples/recommend_movies_pyg.py", shared_data / "movietweetings-100k"
    )
    popularity, model = map(float, re.findall(r"MRR ([\d.]+)", printed))
    assert model > popularity > 0.3


def test_keras_fits_on_the_torch_backend(shared_data):
    arguments = ROOT / "examples/molbace_keras.py", shared_data / "ogbg_molbace", "--epochs", 8
    printed = run_python(*arguments, env={**os.environ, "KERAS_BACKEND": "torch"})
    assert float(re.search(r"test ROC-AUC ([\d.]+)", printed)[1]) > 60
