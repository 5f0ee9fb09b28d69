"""Bayesian FM by Gibbs sampling (Rendle 2012).

`sampling` is the solver, `chain` makes one sweep, and `conditionals` holds the kernels.
"""

from factorloom._fm.solvers.gibbs.sampling import Gibbs

SOLVER = Gibbs
