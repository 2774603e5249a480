"""Fit many random models on awkward data, and hold each answer against hand-written CVXPY.

    python tests/soak.py [FIRST_SEED [COUNT [SOLVER]]]

A third of the designs are real ones in raw units. Two models in five are also changed in a way
that cannot matter (see changes.py). It exits with 1 if an answer or a verdict was wrong, or if
under 99.9% of the models with an optimum were certified, convex ones by a duality gap.
"""

import os
import sys
from collections import Counter, defaultdict

# The problems are tiny, so BLAS threads would only slow them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from changes import draw_hard
from compositions import draw
from real_designs import available
from trial import run


def outcome(seed, solver="auto", hard=False):
    """One of "certified", "no optimum", "refused", "uncertified" and "wrong", with a remark.

    Args:
        hard: Draw and judge as the soak does: with real designs and changes, and asking for a gap.
    """
    case, _, twin = draw_hard(seed) if hard else (draw(seed), None, None)
    trial = run(case, twin, solver, need_gap=hard)
    return trial.verdict, trial.fits[-1].solver if trial.verdict == "certified" else trial.remark


def _line(text, width):
    return " ".join(str(text).split())[:width]


def _counts(counter):
    return ", ".join(f"{name} {count}" for name, count in counter.most_common()) or "none"


def main(first=0, count=5000, solver="auto"):
    if not available():
        print("The public data sets are not available, so every design is simulated.")
    tally, engines, last, unchecked = Counter(), Counter(), Counter(), Counter()
    by_change = defaultdict(Counter)
    for seed in range(int(first), int(first) + int(count)):
        case, change, twin = draw_hard(seed)
        trial = run(case, twin, solver)
        tally[trial.verdict] += 1
        by_change[change][trial.verdict] += 1
        unchecked.update(trial.unchecked)
        for fit in trial.fits:
            engines[fit.solver] += 1
            last.update(engine for engine, _ in getattr(fit, "attempts", ())[-1:])
        if trial.verdict in ("wrong", "uncertified"):
            print(
                f"{trial.verdict}: {_line(trial.remark, 150)}" + (f" [{twin.note}]" if twin else "")
            )
            print(f"    {_line(case, 400)}", flush=True)
    print("by outcome:", _counts(tally))
    for change, counter in sorted(by_change.items()):
        print(f"  change {change}:", _counts(counter))
    print("fits by engine:", _counts(engines))
    print("fits by last attempt:", _counts(last))
    print("not checked:", _counts(unchecked))
    judged = tally["certified"] + tally["uncertified"]
    return int(tally["wrong"] > 0 or tally["uncertified"] > 0.001 * judged)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
