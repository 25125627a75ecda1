"""One file for each backbone."""
