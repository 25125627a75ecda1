"""Whole jobs on a run folder: train, evaluate, predict, report."""
