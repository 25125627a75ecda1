"""An import path that version 0.1 documented. The code is in `babn_jax.uncertainty`."""
