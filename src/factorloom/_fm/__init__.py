"""The FM engine under all three jobs: rows, encoders, kernels, models, losses and solvers."""
