"""Mixed models: the effects of `Random` terms are integrated out of the likelihood."""
