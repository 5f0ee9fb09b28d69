"""The models, one file each, with their weights and the compiled passes that they share.

`base` says what a model must provide. `kernels` has the legend for the compiled code.
"""
