"""spreg through a CVXPY solver, against the same model written by hand."""

from functools import partial

from benchmarks import ours
from benchmarks.cases import Race
from benchmarks.peers.by_hand import CVXPY
from benchmarks.problem import Problem

# lam / lam_max; for the ball, its radius. The square-root Lasso interpolates not far below.
RATIOS = {
    "Lasso": 0.1,
    "square-root": 0.4,
    "sparse-group": 0.1,
    "ℓ1 ball": 1.5,
    "sum-to-zero": 0.1,
    "Dantzig": 0.2,
    "SCAD": 0.2,
    "berhu": 0.1,
}
# On second-order cones a solver's coefficients are far less exact than its objective, so a gap
# taken from them would rule out answers that are in fact good.
CONES = ("square-root", "sparse-group")
TABLES = {
    "100×20": ("Small data through CVXPY", 0.5),
    "riboflavin": ("Wide data through CVXPY", 10),
    "200×4000": ("Wide data through CVXPY", 10),
}
CASES = [
    Race(
        table,
        Problem(model, data, ratio, use_gap=model not in CONES),
        [CVXPY],
        target,
        partial(ours.solve, solver="highs" if model == "Dantzig" else "clarabel"),
    )
    for data, (table, target) in TABLES.items()
    for model, ratio in RATIOS.items()
]
