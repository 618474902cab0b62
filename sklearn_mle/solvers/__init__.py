"""Objective to result. Solvers never see a family's name."""
