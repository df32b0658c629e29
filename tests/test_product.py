"""What a new user runs: the import, the demo, the examples and the manual's code."""

import json
import os
import re

import pytest
from helpers import ROOT, run_python

import graphfeed as gf

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_importing_loads_no_framework():
    loaded = run_python("-c", "import sys, graphfeed; print(*sys.modules)").split()
    heavy = {
        "torch",
        "jax",
        "tensorflow",
        "dgl",
        "duckdb",
        "pyarrow",
        "dask",
        "distributed",
        "typer",
        "pandas",
    }
    assert "graphfeed" in loaded and not heavy & set(loaded)
    assert "numpy.ma" in loaded  # on a thread, its import can fail as in test_literals.py


def test_a_missing_extra_gives_the_command_that_installs_it():
    script = (
        "import sys, graphfeed as gf; sys.modules['torch_geometric'] = None\n"
        "try: gf.to_pyg(gf.Graph({}))\nexcept ImportError as error: print(error)"
    )
    assert "pip install torch torch-geometric" in run_python("-c", script)


PUBLIC = """
    Batch Block Budget ClusterTask Column DamagedError DroppedEdgesWarning EdgeSet EdgeTable Encoder
    Field Graph GraphTask GroupTask Labor LinkTask Loader Negatives Neighbors NodeSet NodeTable
    NodeTask PageRank Plan Ragged Sample Sampler Seeds Sparse Step Table Task VisibleGraph WalkTask
    Walks agl_task cache_on_device distance_labels from_ase from_database from_dgl from_dicts
    from_jraph from_networkx from_pyg from_scipy from_tables from_tfgnn infer_layer keras_dataset
    open radius_edges random_walks read_agl read_agl_tables read_graphbolt read_matrix_market
    read_ogb read_ogb_links read_sampling_spec read_snap read_tfgnn read_tu read_unigraph
    split_links tf_dataset to_dense to_dgl to_dict to_jax to_jraph to_kgcnn to_pyg to_tfgnn to_tree
    triplets unique_and_compact unique_and_compact_node_pairs visit_weights write_agl write_tfgnn
"""


def test_the_public_names():
    assert gf.__all__ == PUBLIC.split() and all(getattr(gf, name).__doc__ for name in gf.__all__)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"(?m)^::: graphfeed\.(\w+)$", (ROOT / "docs/reference.md").read_text())
    assert sorted(listed) == gf.__all__


def test_the_sites_menu_lists_every_page():
    listed = re.findall(r"(?m)(\S+\.md)$", (ROOT / "mkdocs.yml").read_text())
    assert sorted(ROOT / path for path in listed) == sorted(PAGES)


def test_the_manuals_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            text = (page.parent / path if path else page).read_text("utf-8").lower()
            assert not anchor or f"# {anchor}\n".replace("-", " ") in text.replace(
                "-", " "
            ).replace("'", ""), (
                page,
                anchor,
            )


@pytest.mark.slow
def test_demo():
    printed = run_python("-m", "graphfeed", "demo", "--nodes", 5000)
    assert "seeds" in printed and re.search(r"5 batches in .* edges/s", printed)
    result = json.loads(run_python("-m", "graphfeed", "demo", "--nodes", 5000, "--json"))
    assert result["edges"] == 100_000 < result["sampled_edges"]


@pytest.mark.slow
def test_node2vec_learns_cora(shared_data):
    printed = run_python(ROOT / "examples/cora_node2vec.py", shared_data / "cora", "--epochs", 4)
    assert float(re.search(r"test accuracy ([\d.]+)%", printed)[1]) >= 64


@pytest.mark.slow
def test_graphsage_learns_cora(shared_data):
    printed = run_python(ROOT / "examples/cora_sage_pyg.py", shared_data / "cora")
    assert float(re.search(r"test accuracy ([\d.]+)%", printed)[1]) >= 78


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```python|```sh\ngraphfeed ", page.read_text())],
    ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/"),
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch, request):
    if page.parent.name == "tutorials":
        folder = request.getfixturevalue("shared_data")
        monkeypatch.setenv("GRAPHFEED_DATA", str(folder.resolve()))
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, code in re.findall(r"^```(.*?)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "python":
            exec(code, names)
        elif kind == "sh":
            for line in re.findall(r"(?m)^graphfeed (.*)", code):
                run_python("-m", "graphfeed", *line.split(), cwd=tmp_path)
        elif file := re.search(r'title="(.+)"', kind):
            (tmp_path / file[1]).write_text(code)
    assert names.keys() & {"gf", "NeighborLoader"} or any(tmp_path.glob("*.gf"))


@pytest.mark.slow
def test_pygs_recommender_learns_as_it_does_on_pygs_loaders(shared_data):
    script = ROOT / "examples/recommend_with_either_import.py"
    printed = run_python(script, shared_data / "movietweetings-100k")
    assert float(re.search(r"MAP@20: (\S+)", printed)[1]) > 0.025  # PyG's: 0.028 to 0.041


@pytest.mark.slow
def test_the_recommender_beats_popularity(shared_data):
    printed = run_python(
        ROOT / "examples/recommend_movies_pyg.py", shared_data / "movietweetings-100k"
    )
    popularity, model = map(float, re.findall(r"MRR ([\d.]+)", printed))
    assert model > 1.5 * popularity > 0.045
    assert printed.split("for the newcomer:")[1].count(";") == 4


@pytest.mark.slow
def test_keras_fits_on_the_torch_backend(shared_data):
    arguments = ROOT / "examples/molbace_keras.py", shared_data / "ogbg_molbace", "--epochs", 8
    printed = run_python(*arguments, env={**os.environ, "KERAS_BACKEND": "torch"})
    assert float(re.search(r"test ROC-AUC ([\d.]+)", printed)[1]) > 60
