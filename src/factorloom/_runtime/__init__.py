"""What all layers stand on. Only `kernel` and `simd` import Numba, so import each module by its own name."""
