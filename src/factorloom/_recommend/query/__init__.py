"""Finding the best k items for many queries, in integer codes."""
