"""Flax Linen models: the attention wiring, and backbones that supply only stages."""
