"""Each module here is a suite: it has a docstring, and a function `run(options: Options) -> Report`."""
