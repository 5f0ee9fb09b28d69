"""The guard on continued training: it judges a batch before the model learns from it.

`evidence` sums up the batch. `faults`, `labels` and `columns` hold the rules, and `monitor` gives
the verdict. `habits` finds, at a fit, which changes are ordinary for this log.
"""
