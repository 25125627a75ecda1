"""Scoring a classifier, and its report."""
