"""The work behind the public `evaluation`: hold-outs, bootstrap intervals, comparisons and studies."""

PAPER_MODEL = "tenmf-paper"
TRIALS = 12  # The fits that a place model gets, by default, to choose its settings.
SAMPLE = 3000  # The most check-ins of a replay that are scored, by default.
