"""Paths of the other built-in models."""

from benchmarks.cases import Race
from benchmarks.data import REAL
from benchmarks.peers.by_hand import CVXPY_LOOP
from benchmarks.peers.external import ADELIE
from benchmarks.peers.libraries import CELER, SKGLM
from benchmarks.problem import Problem

# The last lam / lam_max, and the peers that have the model. On wide data the square-root Lasso
# interpolates, and concave penalties saturate, well above lam_max/100.
MODELS = {
    "group": (0.01, [ADELIE, CELER, SKGLM]),
    "sparse-group": (0.01, [SKGLM]),
    "MCP": (0.05, [SKGLM]),
    "SCAD": (0.05, [SKGLM]),
    "square-root": (0.4, [SKGLM]),
}
CASES = [
    Race("Other paths", Problem(model, data, ratio, 100), peers, 2, cap=5)
    for data in (*REAL, "500×5000", "500×20000", "10000×500")
    for model, (ratio, peers) in MODELS.items()
] + [Race("Dantzig path", Problem("Dantzig", "riboflavin", 0.05, 50), [CVXPY_LOOP], 30, cap=20)]
