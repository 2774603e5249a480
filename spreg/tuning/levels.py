"""The strengths that the theory of the Lasso, Dantzig selector and square-root Lasso prescribes."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.data.dataset import Dataset, read
from spreg.data.sample import Sample, prepare
from spreg.model import Model
from spreg.problem.lowering import lower
from spreg.scalars import number
from spreg.solve.options import Options
from spreg.terms.balls import ScoreTube
from spreg.terms.losses import SqrtLoss, SquaredLoss
from spreg.terms.param import Param
from spreg.terms.penalties import L1
from spreg.terms.scope import Memo
from spreg.tuning.lines import require_model
from spreg.tuning.sigma import default_sigma, stated_sigma

MULTIPLES = {"lasso": 2.0, "dantzig": 1.0, "sqrt": 1.1}
NO_THEORY = (
    "Theory gives a level only for one Param that multiplies the L1 penalty of a Lasso or a "
    "square-root Lasso, or the ScoreTube of a Dantzig selector. Use sp.tune with method='cv'."
)


def theory_lam(
    model: Model | str,
    X: Any,
    y: Any = None,
    *,
    sigma: Any = None,
    alpha: float = 0.05,
    universal: bool = False,
    sample_weight: Any = None,
    **options: Any,
) -> float:
    """The strength that outweighs the noise's scores with probability at least 1 - alpha.

    With T = √(2 log(2p/alpha)/n), it is 2 sigma T for the Lasso, sigma T for the Dantzig selector
    and 1.1 T for the square-root or scaled Lasso, where p counts the penalised columns. Each is
    multiplied by the largest ratio of a column's root mean square to its penalty weight. So it is
    valid in any units; with `standardize=True` and no weights, that ratio is 1.

    Args:
        model: Such a model, with the strength as its one Param; or "lasso", "dantzig" or "sqrt".
        y: Needed only to estimate sigma, or as a formula.
        sigma: The noise level, as a number or a result of `noise`. The default is `noise(X, y)`.
        alpha: The chance that the level is too low.
        universal: Use the smaller sigma √(2 log(p)/n) instead, which has no such guarantee;
            without sigma for the square-root Lasso.
        options: As for `Model.fit`. The level is for a fit with the same ones.
    """
    model = _named(model) if isinstance(model, str) else model
    require_model(model, "theory_lam")
    kind, settings = kind_of(model), Options.of(options)
    alpha = number("alpha", alpha, high=1.0, ends="()")
    if y is None and not isinstance(X, Dataset):
        if sigma is None and kind != "sqrt":
            raise ValueError("This level is a multiple of sigma. Pass sigma=, or y to estimate it.")
        y = np.zeros(np.shape(X)[0])
    data = read(X, y, sample_weight)
    sample = prepare(data, settings.fit_intercept, settings.standardize)
    ratios = _ratios(model, kind, sample)
    n, p = len(sample.y), len(ratios)
    if universal:
        level = np.sqrt(2 * np.log(p) / n)
    else:
        level = MULTIPLES[kind] * np.sqrt(2 * np.log(2 * p / alpha) / n)
    if kind != "sqrt":
        level *= default_sigma(data, options) if sigma is None else stated_sigma(sigma)
    return float(level * ratios.max())


def kind_of(model: Model) -> str:
    """The key of `MULTIPLES` that a model falls under."""
    open_terms = [term for term in model.terms if term.params]
    if len(model.params) == len(open_terms) == 1 and [type(t) for t in model.penalties] == [L1]:
        if model.loss is None and isinstance(open_terms[0], ScoreTube):
            return "dantzig"
        if model.loss is not None and model.loss.spherical and type(open_terms[0]) is L1:
            return "sqrt" if model.loss.degree == 1 else "lasso"
    raise ValueError(NO_THEORY)


def _named(kind: str) -> Model:
    lam = Param("lam")
    if kind not in MULTIPLES:
        raise ValueError(f"model must be a Model or one of {', '.join(MULTIPLES)}; not {kind!r}.")
    if kind == "dantzig":
        return Model(L1(1.0), [ScoreTube(lam)])
    return Model((SqrtLoss() if kind == "sqrt" else SquaredLoss()) + L1(lam))


def _ratios(model: Model, kind: str, sample: Sample) -> Floats:
    """For each penalised column, its length over the bound on its score at a Param of 1."""
    one, two = (_score_bounds(model, kind, sample, value) for value in (1.0, 2.0))
    if not one.any() or not np.allclose(two, 2 * one, rtol=1e-12, atol=0):
        raise ValueError(NO_THEORY)
    return sample.design.norms[one > 0] / one[one > 0]


def _score_bounds(model: Model, kind: str, sample: Sample, value: float) -> Floats:
    bound = model.bind(**{model.params[0]: value})
    problem = lower(bound.terms, sample, Memo())
    if kind != "dantzig":
        return problem.core.flat(problem.core.l1)
    owner = next(place for place, term in enumerate(model.terms) if term.params)
    columns, bounds = problem.layout.columns[owner], np.zeros(sample.design.p)
    bounds[slice(None) if columns is None else columns] = problem.layout.terms[owner].lam
    return bounds
