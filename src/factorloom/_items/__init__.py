"""Recommending any items, from events and from features of items and users."""
