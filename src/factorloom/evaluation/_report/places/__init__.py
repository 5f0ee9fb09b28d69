"""The report of a comparison of place models, of a study, or of both."""
