"""Choosing what to label next, and simulating rounds of that."""
