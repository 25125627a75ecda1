"""Predicting a number from the rows of a table."""
