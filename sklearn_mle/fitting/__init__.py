"""From a likelihood to a posterior. docs/method.md gives the mathematics."""
