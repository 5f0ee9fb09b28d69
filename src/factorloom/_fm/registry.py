"""The click models and solvers. Each is the module of its name in `models` or `solvers`, imported when first used."""

# The default is the first that suits the data and the solver.
MODELS = (
    "ffm",
    "fm",
    "fwfm",
    "fmfm",
    "hofm",
    "poly2",
    "linear",
)
SOLVERS = ("adagrad", "gibbs", "ftrl")
# What `auto` tries, in this order. Each must be pairwise, or it could not be merged.
BLENDED = (
    ("ffm", "adagrad"),
    ("fm", "gibbs"),
    ("fm", "adagrad"),
    ("linear", "adagrad"),
    ("fwfm", "adagrad"),
)
