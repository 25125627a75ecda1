"""Array mathematics that knows nothing of files, configs or our models."""
