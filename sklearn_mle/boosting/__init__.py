"""Learners for what a readable model misses, weighted by held-out evidence."""
