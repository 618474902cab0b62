"""Products with a design matrix, and solves with a curvature."""
