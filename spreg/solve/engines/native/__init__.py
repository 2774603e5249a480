"""The native engine: compiled kernels for weighted Lassos, and the loops that build on them."""
