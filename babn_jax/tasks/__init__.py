"""What a run predicts, classes or a number, and the work that both kinds share."""
