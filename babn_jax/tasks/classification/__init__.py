"""Predicting a class from a picture."""
