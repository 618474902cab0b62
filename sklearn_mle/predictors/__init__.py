"""Coefficients to link-scale values: linear, network and curve. Predictors never see y."""
