"""Other libraries: `adapters` convert graphs and batches, and `dropins` stand in for loaders.

The modules beside those two are what users import from, one for each library.
"""
