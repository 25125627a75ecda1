"""Flags, progress, error messages and exit codes."""
