"""The work behind the public `evaluation`: hold-outs, bootstrap intervals, comparisons and studies."""

PAPER_MODEL = "tenmf-paper"
TRIALS = 12  # The fits that a place model gets, by default, to choose its settings.
