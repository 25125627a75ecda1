"""Predicting a number from a picture. The two branches are the members of its ensemble."""
