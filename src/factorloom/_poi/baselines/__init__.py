"""The baselines: those of the TenMF paper, as we read them, and two simple ones that are hard to beat."""

MODELS = {
    "popular": "popular:Popular",
    "ease": "ease:Ease",
}
