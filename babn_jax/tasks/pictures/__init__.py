"""What the tasks on pictures share: weights to start from, stored features, the job, and the maps."""
