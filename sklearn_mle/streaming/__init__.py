"""What `partial_fit` keeps of the earlier rows, and how it adds a batch."""
