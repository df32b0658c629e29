"""Structures from ASE, in Python and on the command line."""

import ase.io
import numpy as np
import pytest
from ase.build import bulk, fcc111, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from commands import outcome_of

import graphfeed as gf
from graphfeed.interop.adapters import ase as adapter


def with_results(atoms, **results):
    atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms


@pytest.fixture
def mixed():
    return [
        molecule("H2O"),
        with_results(bulk("Cu"), energy=-1, forces=np.ones((1, 3)), stress=np.diag([1, 2, 3])),
        with_results(fcc111("Cu", (1, 1, 2), vacuum=4), energy=-2.5),
    ]


@pytest.fixture
def build(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def build(arguments, code=0):
        outcome = outcome_of(capsys, ["build", *arguments.split(), "-o", "g.gf"])
        assert outcome.code == code, outcome.err
        return " ".join(outcome.err.split()) if code else gf.open("g.gf")

    return build


def test_results_that_only_some_structures_have(mixed):
    graph = gf.from_ase(mixed)
    assert list(graph.node) == ["z", "pos", "forces"]
    assert list(graph.context) == ["cell", "pbc", "energy", "stress"]
    assert graph.node["z"].tolist() == [8, 1, 1, 29, 29, 29]
    assert graph.context["pbc"].sum(1).tolist() == [0, 3, 2]
    assert graph.context["stress"][1].tolist() == [1, 2, 3, 0, 0, 0]
    np.testing.assert_array_equal(graph.context["energy"], [np.nan, -1, -2.5])
    batch = gf.GraphTask(graph, labels={"graph": "energy", "node": "forces"}).take([0, 1, 2])
    assert batch.seeds["graph"].mask.tolist() == [False, True, True]
    assert np.flatnonzero(batch.seeds["node"].mask).tolist() == [3]
    joined = gf.radius_edges(graph, "pos", 3, cell="cell", pbc="pbc")
    assert joined.edge.sizes.tolist() == [6, 12, 18]


def test_one_structure_is_copied():
    atoms = bulk("Si")
    graph = gf.from_ase(atoms)
    atoms.positions += 1
    assert graph.num_components == 1 and not graph.edges
    assert graph.node["pos"][0].tolist() == [0, 0, 0]


def test_further_columns_of_a_stream(monkeypatch):
    monkeypatch.setattr(adapter, "CHUNK", 2)
    structures = [molecule("H2") for _ in range(6)]
    for atoms, gap in zip(structures[1:], [0, 1, 2, 0.5, 4], strict=True):
        atoms.info["gap"] = gap
    structures[2].info.update(name="two", charge=-1, other={"a": 1}, word=True)
    structures[3].set_tags([5, 6])
    graph = gf.from_ase(iter(structures), columns="all")
    np.testing.assert_array_equal(graph.context["gap"], [np.nan, 0, 1, 2, 0.5, 4])
    assert graph.context["charge"].tolist() == [None, None, -1, None, None, None]
    assert graph.context["name"][2] == "two" and graph.context.column("name").valid.sum() == 1
    assert "other" not in graph.context and "word" not in graph.context
    assert graph.node["tags"].compressed().tolist() == [5, 6]
    assert list(gf.from_ase(structures, columns=["gap"]).context) == ["cell", "pbc", "gap"]
    with pytest.raises(ValueError, match="no structure has 'gaps'"):
        gf.from_ase(structures, columns=["gaps"])
    structures[4].info["gap"] = "none"
    with pytest.raises(ValueError, match=r"in structure 1, and text .* in structure 4"):
        gf.from_ase(structures, columns=["gap"])


def test_results_of_other_atoms_are_refused():
    structures = [bulk("Cu"), bulk("Cu", a=4)]
    shared = EMT()
    for atoms in structures:
        atoms.calc = shared
        atoms.get_potential_energy()
    with pytest.raises(ValueError, match="structure 0 has the results of other atoms"):
        gf.from_ase(structures)


@pytest.mark.parametrize("given", [[], "cells.xyz", [1], None])
def test_other_input_is_refused(given):
    with pytest.raises((TypeError, ValueError), match="give"):
        gf.from_ase(given)


def test_silicon_has_the_published_number_of_pairs(shared_data):
    graph = gf.from_ase(ase.io.iread(shared_data / "silicon" / "test.extxyz"))
    assert (graph.num_components, graph.node.size) == (25, 1525)
    assert gf.radius_edges(graph, "pos", 5.0, cell="cell", pbc="pbc").edge.size == 41_008


@pytest.mark.parametrize("name", ["cells.extxyz", "cells@1.xyz.gz", "cells.traj"])
def test_the_command_builds_a_store(name, mixed, build):
    mixed[0].info["REF_energy"] = 3.5
    mixed[2].info.clear()
    ase.io.write(name, mixed)
    assert not build(name).edges
    graph = build(f"{name} --cutoff 3")
    assert graph.edge.sizes.tolist() == [6, 12, 18]
    assert graph.node.column("pos").role == "positions"
    np.testing.assert_array_equal(graph.context["energy"], [np.nan, -1, -2.5])
    assert graph.context["REF_energy"][0] == 3.5


def test_the_command_says_what_is_wrong(mixed, build, tmp_path):
    ase.io.write("cells.extxyz", mixed[1])
    assert "do not apply: sep" in build("cells.extxyz --sep ,", 1)
    assert "--max-neighbors" in build("cells.extxyz --cutoff 1000", 1)
    assert "no file" in build("other.extxyz", 1)
    (tmp_path / "cut.extxyz").write_text("3\n\nH 0 0 0\n")
    assert "ASE cannot read" in build("cut.extxyz", 1)
    (tmp_path / "gap.xyz").write_text("\ufeff1\n\nH 0 0 0\n\n1\n\nH 0 0 0\n", "utf-8")
    assert "after 1 structures: ValueError('an empty line" in build("gap.xyz", 1)


def test_no_form_of_the_energy_gives_it_away(tmp_path):
    atoms = bulk("Cu").repeat((2, 1, 1))
    atoms.calc = EMT()
    atoms.get_forces()
    gf.from_ase(atoms).save(tmp_path / "g.gf")
    for graph in (gf.from_ase(atoms), gf.open(tmp_path / "g.gf")):
        assert "energies" in graph.node and "free_energy" in graph.context
        batch = gf.GraphTask(graph, targets=["energy", "forces"]).take([0])
        assert list(batch.node) == ["z", "pos"] and list(batch.context) == ["cell", "pbc", "stress"]
        both = gf.GraphTask(graph, targets=["energy", "energies"]).take([0]).seeds
        assert np.isclose(both["node"]["energies"].sum(), both["graph"]["energy"][0])
