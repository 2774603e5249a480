"""Users' own penalties, and the models beyond least squares."""

from functools import partial

from benchmarks import ours
from benchmarks.cases import Race
from benchmarks.peers.by_hand import CVXPY_LOOP
from benchmarks.peers.external import ADELIE, GLMNET
from benchmarks.peers.libraries import QUANTILE, SKGLM, SORTEDL1
from benchmarks.penalties import USER_PENALTIES
from benchmarks.problem import Problem

USERS = [
    Race(
        f"Users' penalties, {table}",
        Problem(name, "200×4000", 0.1, 30),
        [CVXPY_LOOP],
        target,
        partial(ours.solve, with_prox=with_prox),
        label=f"{name} with a prox" if with_prox else name,
        cap=30,
    )
    for table, with_prox, target in [("expression only", False, 20), ("with a prox", True, 100)]
    for name in USER_PENALTIES
]
SMOOTH = [
    Race("Paths of smooth losses", Problem(model, data, 0.01, 100), peers, 2)
    for model, real, peers in [
        ("logistic", "leukemia", [ADELIE, GLMNET, SKGLM]),
        ("Poisson", "riboflavin", [ADELIE, GLMNET, SKGLM]),
        ("Huber", "riboflavin", [SKGLM]),
    ]
    for data in (real, "200×4000")
]
CASES = [
    *SMOOTH,
    Race("Quantile fit", Problem("quantile", "200×4000", 0.4), [QUANTILE], 5),
    Race("Slope paths", Problem("Slope", "riboflavin", 0.05, 30), [SORTEDL1], 1),
    Race("Slope paths", Problem("Slope", "200×4000", 0.05, 30), [SORTEDL1], 1),
    *USERS,
]
