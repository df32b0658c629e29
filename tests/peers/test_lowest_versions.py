"""The lower bounds in pyproject.toml are true: the tests pass on just those versions."""

import os
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT, run_python
from packaging.requirements import Requirement

sys.path.insert(0, str(ROOT))
from benchmarks.peers import python_of

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TEST_TOOLS = ["pytest", "hypothesis", "scipy", "pandas", "polars", "openpyxl", "networkx"]
VERSIONS = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"

pytestmark = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the oldest versions have wheels only for Python 3.11"
)


def lowest(requirements):
    """Each `name>=version` as `name==version`, so that a bound that cannot be met is an error."""
    return [each.replace(">=", "==") for each in requirements]


def uv(*arguments):
    run_python("-m", "uv", "--quiet", *arguments)


def environment(folder, *extras):
    """A new environment. It has no torch, of which uv would fetch a CUDA build of several GB."""
    wanted = list(PROJECT["dependencies"])
    for extra in extras:
        wanted += PROJECT["optional-dependencies"][extra]
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, *lowest(wanted), *TEST_TOOLS)
    return folder / "bin/python"


def run_tests(python, *arguments, path=()):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT / "src", *path]))}
    done = subprocess.run([python, "-m", "pytest", "-q", *arguments], cwd=ROOT / "tests", env=env)
    assert done.returncode == 0


def test_the_core_with_tables_and_clusters(tmp_path):
    python = environment(
        tmp_path, "ase", "cluster", "delta", "excel", "metis", "postgres", "sqlite"
    )
    run_tests(python, "cli", "store", "records/test_record_files.py")
    run_tests(python, "tables", "--ignore", "tables/test_beyond_memory.py")
    run_tests(python, "cluster/test_cluster.py", "-k", "whole_graphs or take_a_scheduler")


def test_the_drivers_of_urls(tmp_path):
    python = environment(tmp_path, "s3", "gcs", "http", "cluster")
    uv("pip", "install", "--python", python, "gcp-storage-emulator")
    run_tests(python, "peers/test_gcs.py", "remote/test_stores_at_urls.py")
    run_tests(python, "peers/test_s3.py", "-k", "unchanged or middle or refusals")


def test_tensorflow_keras_and_jax(tmp_path):
    python = environment(tmp_path, "tensorflow", "tfgnn", "keras", "jraph")
    run_tests(python, "peers/test_tfgnn_library.py")
    env = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    for backend in ("tensorflow", "jax"):
        printed = run_python("-c", TRAIN, python=python, env=env | {"KERAS_BACKEND": backend})
        assert printed.split()[-2:] == ["4", "True"]


TRAIN = """
import keras, numpy as np, graphfeed as gf
x = np.arange(12, dtype=np.float32).reshape(12, 1)
graph = gf.Graph.from_edges([0], [1], node_data={"x": x}, node_sizes=[3] * 4)
loader = gf.Loader(gf.GraphTask(graph, labels=np.ones((4, 1), np.float32)), 2, pad=True)

class Constant(keras.Model):
    def __init__(self):
        super().__init__()
        self.bias = self.add_weight(shape=(1,), initializer="zeros")

    def call(self, inputs):
        return keras.ops.zeros((loader.take([0]).seed.size, 1)) + self.bias

model = Constant()
model.compile("sgd", "mse")
losses = model.fit(gf.keras_dataset(loader), epochs=2, verbose=0).history["loss"]
graphs = gf.to_jraph(loader.task.take(range(4)))
print(len(graphs.n_node), losses[1] < losses[0])
"""


def test_torch_and_pyg(tmp_path):
    """DGL's environment has the oldest torch already, as a small CPU build."""
    python = python_of("dgl")
    torch, pyg = PROJECT["optional-dependencies"]["pyg"]
    (bound,) = Requirement(torch).specifier
    assert run_python("-c", VERSIONS, "torch", python=python).startswith(f"{bound.version}.")
    # That environment has only what sampling needs, and some of these tests read tables.
    for_tables = [
        each for each in PROJECT["dependencies"] if each.startswith(("duckdb", "pyarrow"))
    ]
    wanted = [*lowest([pyg, *for_tables]), "numpy<2"]
    uv("pip", "install", "--python", python, "--target", tmp_path, *wanted)
    run_tests(python, "interop/test_torch.py", "interop/test_dropins.py", path=[tmp_path])
