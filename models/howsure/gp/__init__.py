"""Gaussian-process regression with the function integrated out."""
