"""All that exists only to make XLA fast. The rest of the package gives the same results without it."""
