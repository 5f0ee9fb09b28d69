"""The recommender framework: all that items and places have in common."""
