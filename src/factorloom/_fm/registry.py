"""The names of the models, losses and solvers.

Each is the module of that name in `models`, `losses` or `solvers`.
"""

# The default model is the first that suits the data and the solver.
MODELS = (
    "ffm",
    "fm",
    "fwfm",
    "fmfm",
    "hofm",
    "poly2",
    "linear",
)
LOSSES = (
    "logistic",
    "squared",
    "softmax",
    "graded",
    "multinomial",
    "poisson",
    "tweedie",
)
SOLVERS = ("adagrad", "gibbs", "ftrl")
