"""From tables to a graph. DuckDB and Arrow are imported when a build starts."""
