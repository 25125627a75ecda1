"""The presets. The wheel ships this folder as `babn_jax.presets`."""
