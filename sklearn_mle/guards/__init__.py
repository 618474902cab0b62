"""The default method's checks of a fitted model against the data."""
