"""Validate, name the parts and publish attributes: the only layer that knows scikit-learn."""
