"""Import paths that version 0.1 documented. New code takes these names from `babn_jax`."""
