"""Validate, name the parts, run a fit and publish its attributes as scikit-learn expects."""
