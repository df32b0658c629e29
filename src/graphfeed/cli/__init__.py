"""The `graphfeed` command."""
