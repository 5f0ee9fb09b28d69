"""Measures of accuracy, on bare arrays."""
