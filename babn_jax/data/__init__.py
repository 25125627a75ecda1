"""Sources, readers, splits and batches."""
