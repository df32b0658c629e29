"""One module per tool. Each runs in its own environment, and has a function per kind of job."""
