"""Columns, ragged values, buffers and mapped files."""
