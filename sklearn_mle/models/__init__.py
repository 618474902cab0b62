"""The state of a fitted estimator: plain arrays, and no training rows."""
