"""Fits whose columns are made by terms: categories, dates, smooths and random effects."""
