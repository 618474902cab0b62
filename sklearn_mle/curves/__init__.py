"""Models whose first parameter is a user's nonlinear function."""
