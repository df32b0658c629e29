"""Subgraph records: TF-GNN's and Ant Graph Learning's, on one wire-format layer."""
