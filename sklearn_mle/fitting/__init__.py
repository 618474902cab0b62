"""The solver: the likelihood, Newton's method, priors, the marginal likelihood and the outcome."""
