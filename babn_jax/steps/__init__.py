"""The train step and the predictor, composed from the mathematics and the models."""
