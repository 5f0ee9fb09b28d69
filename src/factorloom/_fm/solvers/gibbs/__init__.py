"""Bayesian FM by Gibbs sampling (Rendle 2012), drawing each feature's whole vector at once."""

from factorloom._fm.solvers.gibbs.sampling import Gibbs

SOLVER = Gibbs
