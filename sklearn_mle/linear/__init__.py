"""A whole fit of a model that is linear in its columns: search, guards and posterior."""
