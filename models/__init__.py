"""Features, Numba kernels, fitting and the model file."""
