"""What every layer needs: compilation, threads, files, messages and parameters.

Import each module by its own name, so that Numba is loaded only where it is used.
"""
