"""Hold-outs, comparisons and studies of place models."""
