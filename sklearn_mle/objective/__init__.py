"""A family composed with a predictor and summed over row blocks: the one place that walks data."""
