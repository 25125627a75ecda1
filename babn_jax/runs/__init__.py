"""The run folder, its format and its migrations."""
