"""Lasso and elastic-net paths: 100 values down to lam_max/100."""

from benchmarks.cases import Race
from benchmarks.data import TALL_AND_SPARSE, WIDE
from benchmarks.peers.base import Peer
from benchmarks.peers.external import ADELIE, GLMNET
from benchmarks.peers.libraries import CELER, DESCENT, LARS, SKGLM
from benchmarks.problem import Problem


def peers(problem: Problem) -> list[Peer]:
    """The likely fastest come first, which shortens calibration."""
    lars = [LARS] if problem.model == "Lasso" and not problem.sparse else []
    return [*lars, ADELIE, GLMNET, DESCENT, CELER, SKGLM]


CASES = [
    Race(table, problem, peers(problem), target)
    for table, sets, target in [
        ("Wide paths", WIDE, 5),
        ("Tall and sparse paths", TALL_AND_SPARSE, 2),
    ]
    for data in sets
    for problem in [Problem(model, data, 0.01, 100) for model in ("Lasso", "elastic net")]
]
