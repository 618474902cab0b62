"""Models whose parameters are the outputs of neural networks."""
