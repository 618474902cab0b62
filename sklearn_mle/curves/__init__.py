"""Models whose location parameter is a user's nonlinear function."""
