"""The tools that kernels are made of."""
