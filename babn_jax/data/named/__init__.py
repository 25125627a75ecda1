"""The data sets that have a name and not a path."""
