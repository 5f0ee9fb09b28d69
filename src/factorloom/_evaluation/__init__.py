"""Comparisons, studies and the search for settings."""

PAPER_MODEL = "tenmf-paper"
TRIALS = 12  # The fits that a place model gets, by default, to choose its settings.
