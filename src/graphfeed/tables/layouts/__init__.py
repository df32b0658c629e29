"""The layouts in which graphs are published. Each reader describes its files to `from_tables`."""
