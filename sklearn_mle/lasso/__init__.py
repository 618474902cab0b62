"""The lasso and the elastic net: a path of penalties, and the fit at the best."""
