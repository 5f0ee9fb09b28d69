"""Factorization machines on raw tables and sparse text."""
