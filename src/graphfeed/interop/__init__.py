"""One module per framework. Each imports its framework only when it is used."""
