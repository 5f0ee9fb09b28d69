"""The ways to train a model. `base` says what a solver must provide."""
