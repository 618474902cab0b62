"""The predictive distribution of a sum over new rows."""

from .total import predict_total

__all__ = ["predict_total"]
