"""Whole covariance and precision matrices."""
