"""Single Lasso fits, from a cold start."""

from benchmarks.cases import Race
from benchmarks.data import TALL_AND_SPARSE, WIDE
from benchmarks.peers.base import Peer
from benchmarks.peers.libraries import DESCENT
from benchmarks.problem import Answer, Problem
from benchmarks.suites.paths import peers


def estimator(problem: Problem, **setting: float) -> Answer:
    """The call that users make. The other races use the leaner `enet_path`."""
    from sklearn.linear_model import Lasso

    model = Lasso(alpha=problem.values[0], **setting).fit(problem.X, problem.y)
    return Answer(model.coef_[None], model.intercept_)


CASES = [
    Race("Single fits", problem, peers(problem), 2, label=f"lam_max/{1 / problem.ratio:g}")
    for data in WIDE + TALL_AND_SPARSE
    for problem in [Problem("Lasso", data, ratio) for ratio in (0.1, 0.01)]
] + [
    Race(
        "A small fit",
        Problem("Lasso", "100×20", 0.05),
        [Peer("scikit-learn Lasso", estimator, DESCENT.ladders)],
        1,
    )
]
