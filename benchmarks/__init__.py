"""Benchmarks of spreg against its peers; see README.md."""

import os

# Set before any numerical library loads, and inherited by every peer's process.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
