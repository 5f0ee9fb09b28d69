"""The ways to train a click model."""
