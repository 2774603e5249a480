"""Fit many random models on awkward data, and hold each answer against hand-written CVXPY.

    python tests/soak.py [FIRST_SEED [COUNT [SOLVER]]]

It exits with 1 if a wrong answer was certified, or if under 99.9% of the models certified.
"""

import sys
import warnings
from collections import Counter

from compositions import draw, fault

import spreg as sp


def outcome(seed, solver="auto"):
    """One of "certified", "no optimum", "refused", "uncertified" and "wrong", with a remark."""
    case = draw(seed)
    try:
        with warnings.catch_warnings(action="error"):
            fit = case.fit(solver=solver)
    except sp.UnboundedError as error:
        # Only a likelihood can lack an optimum here.
        return "no optimum" if case.loss in ("logistic", "poisson") else "uncertified", str(error)
    except Exception as error:
        refused = isinstance(error, ValueError) and "cannot take this model" in str(error)
        return "refused" if refused else "uncertified", f"{type(error).__name__}: {error}"
    wrong = fault(case, fit)
    return ("wrong", wrong) if wrong else ("certified", fit.solver)


def main(first=0, count=5000, solver="auto"):
    tally, engines = Counter(), Counter()
    for seed in range(int(first), int(first) + int(count)):
        verdict, remark = outcome(seed, solver)
        tally[verdict] += 1
        if verdict == "certified":
            engines[remark] += 1
        elif verdict in ("wrong", "uncertified"):
            print(f"{verdict}: {remark[:130]}\n    {draw(seed)}", flush=True)
    print(dict(tally), "by engine:", dict(engines))
    return int(tally["wrong"] > 0 or tally["uncertified"] > 0.001 * tally["certified"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
