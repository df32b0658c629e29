"""Stand-ins for other libraries' loaders, which take their arguments and give their results."""
