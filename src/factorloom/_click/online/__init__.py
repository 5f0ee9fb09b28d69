"""Continued training: a vocabulary that keeps learning, and a guard against rows that are unlike the earlier ones."""
