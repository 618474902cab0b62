"""The fitted state, which predictions and inference read. It holds no training rows."""
