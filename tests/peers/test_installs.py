"""The demo runs from a wheel and from a git URL, on the oldest and a recent Python, read-only."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import ROOT

sys.path.insert(0, str(ROOT))
from benchmarks.peers import conda_environment
from graphfeed.arrays.extras import install_command

NOBODY = 65534
MISSING_EXTRAS = """
import graphfeed as gf, numpy as np, tempfile
graph = gf.Graph.from_edges([0], [1])
task = gf.NodeTask(graph, None, gf.Neighbors([1]))
loader, folder = gf.Loader(task, 1), tempfile.mkdtemp()
calls = [lambda each=each: each(graph) for each in (gf.to_pyg, gf.to_dgl, gf.to_jraph, gf.to_tfgnn)]
calls += [lambda: gf.keras_dataset(loader), lambda: gf.tf_dataset(loader), lambda: gf.Loader(task, 1, device="cpu")]
for call in [*calls, lambda: gf.write_agl(task, folder + "/t", client=1)]:
    try:
        call()
    except ImportError as error:
        print(str(error).split("install it with: ")[1])
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # pytest's own are closed to other users
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.parametrize(("version", "way"), [("3.11", "git"), ("3.13", "wheel")])
def test_the_demo_runs_with_no_framework(folder, version, way):
    conda_environment(folder / "env", [f"python={version}"])
    pip, source = [folder / "env/bin/python", "-m", "pip"], f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", "-w", folder, ROOT)
        (source,) = folder.glob("*.whl")
    run(*pip, "install", source)
    (package,) = (folder / "env").glob(f"lib/python{version}/site-packages/graphfeed")
    assert (package / "py.typed").exists()
    run("chmod", "-R", "a+rX,a-w", package)
    # Permissions do not bind root. The home cannot be written either, so nothing is cached.
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    options = {"cwd": package, "env": {"HOME": str(package), "PATH": os.defpath}, **user}
    try:
        result = json.loads(
            run(folder / "env/bin/graphfeed", "demo", "--nodes", 5000, "--json", **options)
        )
        assert result["sampled_edges"] > result["edges"] == 100_000
        features = ["pyg", "dgl", "jraph", "tfgnn", "keras", "tensorflow", "torch", "cluster"]
        printed = run(folder / "env/bin/python", "-c", MISSING_EXTRAS, **options)
        assert printed.splitlines() == [install_command(feature) for feature in features]
        assert not list(package.rglob("*.nbi"))
    finally:
        run("chmod", "-R", "u+w", package)
        shutil.rmtree(folder / "env")
