"""Each module here is a suite, with a function `run(options: Options) -> Report`."""
