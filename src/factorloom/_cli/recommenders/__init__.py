"""The commands that item and place recommenders share."""
