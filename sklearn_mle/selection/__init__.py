"""The choice of a family, and of the pairs among automatic terms."""
