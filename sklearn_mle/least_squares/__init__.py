"""Least squares, and the well-scaled coordinates that it gives every other fit."""
