"""`python -m graphfeed` is the `graphfeed` command."""

from graphfeed.cli.main import main

main()
