"""The one data model: columns, sets, graphs and batches."""
