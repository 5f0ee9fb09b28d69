"""Comparisons, studies and the search for settings."""

TRIALS = 12  # The fits that a place model gets, by default, to choose its settings.
