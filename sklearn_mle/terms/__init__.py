"""The terms of a linear predictor. They see X, and never y."""
