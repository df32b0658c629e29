"""Ant Graph Learning's formats: sample tables, and the tables that its sampler reads."""
