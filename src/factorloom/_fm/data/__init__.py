"""Click data before and after encoding: sources, labels, and encoded rows."""
